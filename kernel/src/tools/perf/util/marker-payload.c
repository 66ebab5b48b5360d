// SPDX-License-Identifier: GPL-2.0
/*
 * Prints the pieces of a marker's payload.
 */
#include <stdlib.h>
#include <string.h>
#include <linux/kernel.h>

#include "marker-payload.h"

/*
 * The length of the UTF-8 character at @s, or 0 if it is invalid, a backslash,
 * or one that moves the cursor or changes the direction of the text.
 */
static size_t printable_length(const unsigned char *s, size_t size)
{
	/* Less is an overlong form or, from 0x80, a C1 control. */
	static const u32 lowest[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
	size_t len = *s >= 0xf0 ? 4 : *s >= 0xe0 ? 3 : 2;
	u32 code = *s & (0x7f >> len);

	if (*s < 0x80)
		return *s >= ' ' && *s != 0x7f && *s != '\\';
	if (*s < 0xc0 || *s >= 0xf8 || len > size)
		return 0;

	for (size_t i = 1; i < len; i++) {
		if ((s[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (s[i] & 0x3f);
	}

	if (code < lowest[len] || code > 0x10ffff ||
	    (code >= 0xd800 && code <= 0xdfff) ||
	    code == 0x61c || code == 0x200e || code == 0x200f ||
	    (code >= 0x2028 && code <= 0x202e) ||
	    (code >= 0x2066 && code <= 0x2069))
		return 0;
	return len;
}

/*
 * Anybody can send a marker, and root may be reading: nothing in it may control
 * the terminal or start a line.
 */
void marker__fprintf_text(const char *text, size_t size, FILE *fp)
{
	const unsigned char *s = (const unsigned char *)text, *end = s + size;

	while (s < end) {
		size_t len = printable_length(s, end - s);

		if (len)
			fwrite(s, 1, len, fp);
		else if (*s == '\n')
			fputs("\\n", fp);
		else if (*s == '\r')
			fputs("\\r", fp);
		else if (*s == '\t')
			fputs("\\t", fp);
		else if (*s == '\\')
			fputs("\\\\", fp);
		else
			fprintf(fp, "\\x%02x", *s);
		s += len ?: 1;
	}
}

/* Use more digits only where they are needed to give the same value back. */
void marker__fprintf_double(double value, FILE *fp)
{
	char text[32];
	double back;

	for (int digits = 15; digits <= 17; digits++) {
		scnprintf(text, sizeof(text), "%.*g", digits, value);
		back = strtod(text, NULL);
		if (!memcmp(&back, &value, sizeof(value)))
			break;
	}
	fputs(text, fp);
}
