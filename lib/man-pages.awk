# SPDX-License-Identifier: MIT
# awk -v dir=DIR -v version=V -f lib/man-pages.awk docs/library-reference.md
# Writes a section 3 page for each row of the reference's tables. A page has its row, its header's
# prose and the section on errors. A macro's page is a link to its function's.

function roff(text,    part, count, i, out) {
	while (match(text, /\]\([^)]*\)/))
		text = substr(text, 1, RSTART - 1) substr(text, RSTART + RLENGTH)
	count = split(text, part, "`")
	for (i = 1; i <= count; i++) {
		if (i % 2) gsub(/\[/, "", part[i])
		else gsub(/-/, "\\-", part[i])
		out = out (i % 2 ? part[i] : "\\fB" part[i] "\\fR")
	}
	return "\\&" out "\n"
}

function write_page(row,    cell, cells, macro, macros, name, summary, file, i) {
	cells = split(rows[row], cell, / *\| */)
	macros = cells == 5 ? cell[3] : ""
	gsub(/`/, "", macros)
	macros = split(macros, macro, ", ")
	name = match(cell[2], /perf_[a-z_]+\(/) ? substr(cell[2], RSTART, RLENGTH - 1) : macro[1]
	summary = cell[cells - 1]
	sub(/\. .*/, "", summary)
	gsub(/`/, "", summary)

	file = dir "/" name ".3"
	printf ".TH %s 3 \"\" \"libperfrecord %s\" \"libperfrecord Manual\"\n", name, version >file
	printf ".SH NAME\n%s \\- %s", name, substr(roff(summary), 3) >file
	printf ".SH SYNOPSIS\n.nf\n.B #include <%s>\n.fi\n.PP\n%s", headers[row], roff(cell[2]) >file
	for (i = 1; i <= macros; i++) printf ".PP\n\\fB%s\\fR(...)\n", macro[i] >file
	printf ".PP\nLink with \\fBpkg\\-config \\-\\-libs perfrecord\\fR.\n" >file
	printf ".SH DESCRIPTION\n%s", roff(toupper(substr(cell[cells - 1], 1, 1)) substr(cell[cells - 1], 2) ".") >file
	printf ".SH NOTES\n%s.SH ERRORS\n%s", prose[headers[row]], prose["Errors"] >file
	printf ".SH SEE ALSO\n.BR perf\\-marker (1)\n" >file
	close(file)
	for (i = 1; i <= macros; i++) {
		if (macro[i] == name) continue
		file = dir "/" macro[i] ".3"
		print ".so man3/" name ".3" >file
		close(file)
	}
}

/^## / { section = $2; next }
/^\| (\| )?`/ { rows[++last] = $0; headers[last] = section; next }
/^\|/ { next }
/^$/ { gap = prose[section] != ""; next }
{
	start = sub(/^- /, "") ? ".IP \\(bu 2\n" : gap ? ".PP\n" : ""
	sub(/^ +/, "")
	prose[section] = prose[section] start roff($0)
	gap = 0
}
END { for (row = 1; row <= last; row++) write_page(row) }
