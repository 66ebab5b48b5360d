# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# One boot for qemu/run, which sets the options and $job, a scratch directory.

KVM_DEADLINE=20
# The first thing that each boot prints.
BANNER=' 0[.]000000[]].* Linux version '

# Quotes each word for the guest's shell.
quote() { printf " '%s'" "${@//\'/\'\\\'\'}"; }

# Runs a process that ends with this one, however that ends.
spawn() {
	setpriv --pdeathsig KILL "$@" <&0 &
	helpers+=($!)
}

add_port() { qemu+=(-chardev "$2,id=$1" -device "virtserialport,chardev=$1,name=$1"); }

add_folder() {
	qemu+=(-fsdev "local,id=$1,path=${2//,/,,},security_model=none,multidevs=remap${3:-}"
		-device "virtio-9p-pci,fsdev=$1,mount_tag=$1")
}

# The monitor can run programs on the host, so the guest gets two commands and not all of it.
add_monitor() {
	mkfifo "$job"/{request,monitor}.{in,out}
	add_port request "pipe,path=$job/request"
	qemu+=(-chardev "pipe,id=monitor,path=$job/monitor" -monitor chardev:monitor)
	spawn grep -a --line-buffered -xE 'system_reset|mce( -b)?( (0x[0-9a-fA-F]+|[0-9]+)){6}' \
		<>"$job/request.out" 1<>"$job/monitor.in"
	spawn cat <>"$job/monitor.out" >/dev/null
	# shellcheck disable=SC2016 # the guest expands it
	echo 'export QEMU_MONITOR=$(port request)'
}

# Where kernel/build puts them, or where a package that was unpacked has them.
add_modules() {
	local folder
	for folder in "${kernel%/*}"/{root,..,../usr}/lib/modules; do
		[[ -d $folder ]] || continue
		add_folder modules "$(realpath "$folder")" ,readonly=on
		touch "$job/guest/has-modules"
		echo "share modules /lib/modules"
		return
	done
}

# Before 8.1, QEMU's parallel CPUs can run the int3 that flipping a jump label leaves for a moment.
must_take_turns() {
	[[ $ARCH == x86_64 ]] && ! grep -qsx '# CONFIG_JUMP_LABEL is not set' "${kernel%/*}/.config" &&
		[[ -z ${KERNELS:-} && $("${qemu[0]}" --version) =~ version\ ([0-7]|8\.0)\. ]]
}

# Adds the devices that the job needs to $qemu, and prints its settings.
describe_job() {
	local i shell=sh
	echo "export QEMU_ACCEL=$accelerator${icount:+-icount}"
	echo "directory=$(quote "$PWD" | cut -c 2-)"
	if [[ -z $foreign ]]; then
		shell=bash
		add_folder host / ,readonly=on
		touch "$job/guest/host-root"
		echo "export$(quote "PATH=$ROOT/build/$ARCH/bin:$PATH:/usr/sbin:/sbin") && env=/usr/bin/env"
	fi
	add_modules
	if ((reboots)); then
		rm -rf "$job/boots" && mkdir "$job/boots"
		add_folder boots "$job/boots"
		echo "count_boot $((reboots + 1))"
	fi
	for i in "${!shares[@]}"; do
		add_folder "share$i" "$(realpath "${shares[i]}")"
		echo "share share$i$(quote "$(realpath "${shares[i]}")")"
	done
	[[ -z $monitor ]] || add_monitor

	if (($# == 0)) && [[ -t 0 ]]; then
		qemu+=(-chardev "stdio,id=terminal,signal=off" -device "virtconsole,chardev=terminal")
		echo "terminal=1 && export$(quote "TERM=${TERM:-vt100}") && set -- $shell"
		return
	fi
	if (($# == 0)); then
		[[ -e $job/guest/script ]] || cat >"$job/guest/script"
		set -- "$shell" /run/guest/script
	fi
	add_port out "file,path=$job/out,append=on"
	add_port err "file,path=$job/err,append=on"
	echo "set --$(quote "$@")"
}

# boot ACCELERATOR COMMAND...: leaves $job/log, and sets outcome to ended, late or unstarted.
boot() {
	local accelerator=$1 pid copiers start=$SECONDS what="$kernel, $ARCH"
	shift
	machine "$accelerator"
	if [[ $accelerator$icount == tcg ]] && ((cpus > 1)) && must_take_turns; then turns=1; fi
	[[ $given${KERNELS:-} ]] || what="$(describe_source), $ARCH $FLAVOR${stock:+ stock}${CONFIG:+ from $CONFIG}"
	say "qemu/run: $what, $cpus CPU(s)${turns:+ in turns}, $accelerator${icount:+ with icount}"
	rm -f "$job"/*.{in,out}
	truncate -s 0 "$job"/{log,out,err}
	case $accelerator$icount in
	kvm) qemu+=(-accel kvm) ;;
	tcg) qemu+=(-accel "tcg,thread=$([[ $turns ]] && echo single || echo multi)") ;;
	*) qemu+=(-accel tcg -icount "shift=0,sleep=off") ;;
	esac
	# Without ioeventfd, output has reached the host when the guest's write returns.
	qemu+=(-smp "$cpus" -serial "file:$job/log" -device "virtio-serial-pci,ioeventfd=off")
	if [[ $gdb ]]; then
		qemu+=(-S -chardev "socket,id=gdb,path=$job/gdb,server=on,wait=off" -gdb chardev:gdb)
		cmdline+=" nokaslr"
		say "qemu/run: waiting for: gdb ${kernel%/*}/vmlinux -ex 'target remote $job/gdb'"
	fi
	local banners=''
	((reboots == 0)) || banners=' loglevel=6 printk.time=1'
	describe_job "$@" >"$job/guest/settings"
	(cat "$initramfs" && cd "$job" && find guest | cpio --quiet -o -H newc -R 0:0) >"$job/initramfs"

	spawn "${qemu[@]}" -kernel "$kernel" -initrd "$job/initramfs" -append "$cmdline$append$banners" "${extra[@]}"
	pid=$!
	spawn tail -c +1 -f -s 0.02 --pid "$pid" "$job/out"
	copiers=($!)
	spawn tail -c +1 -f -s 0.02 --pid "$pid" "$job/err" >&2
	copiers+=($!)

	outcome=ended
	while kill -0 "$pid" 2>/dev/null; do
		read -rt 0.05 -u "$silence" || true
		if ((timeout && SECONDS - start > timeout)); then
			outcome=late
		elif [[ $accelerator$gdb == kvm ]] && ((SECONDS - start == KVM_DEADLINE)) &&
			! grep -qa 'perf-markers: started' "$job/log"; then
			outcome=unstarted
		elif ((reboots == 0)) || (($(grep -ac "$BANNER" "$job/log") <= reboots + 1)); then
			continue
		fi
		kill -KILL "$pid"
		break
	done
	if ! wait "$pid" 2>/dev/null && [[ $outcome == ended && ! -s $job/log ]]; then outcome=unstarted; fi
	wait "${copiers[@]}" || true
}

# A pipe on which nothing arrives, to sleep on without starting a process.
exec {silence}<> <(:)
