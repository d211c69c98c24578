# Finds or receives the binary on a host, then becomes it. The shell reads this from
# stdin, followed by $mark, choose_build and a call of main. The controller sends
# more only when asked, so the shell's read-ahead takes nothing that is not its own.

say() { printf '\n%s %s\n' "$mark" "$*"; }

# Others can create names in the temporary folders, so only the user's own folder will do.
ours() { [ -d "$dir" ] && [ -O "$dir" ] && { [ "$dir" = "$home" ] || [ ! -L "$dir" ]; }; }

# SHA-256 was checked on arrival. Later damage shows in cksum at a fraction of the cost.
run_if_intact() {
	binary=$dir/$build/ape
	ours && [ -x "$binary" ] && [ "$(cksum <"$binary")" = "$cksum" ] || return
	touch -c "$dir/$build" 2>/dev/null
	[ -z "$part" ] || rm -f "$part"
	printf '%s' "$mark" >&2
	say ready
	exec "$binary" "$@"
}

# Fails where the folder is read-only, full or noexec. Writing also refreshes NFS's view of it.
prepare() {
	(umask 077 && mkdir -p "$dir") && ours && chmod 700 "$dir" || return
	part=$dir/part-$token
	echo '#!/bin/sh' >"$part" && chmod 700 "$part" && "$part" </dev/null || return
	# Hosts that read the same id share the folder, and need one upload between them.
	ln -s "$token" "$dir/id" 2>/dev/null
	id=$(readlink "$dir/id") || id=$token
}

# The stream is read to its end even when the disk fills, so that another folder can be tried.
receive() {
	head -c "$1" | { gzip -dc >"$part"; cat >/dev/null; }
	[ "$(sha256sum <"$part")" = "$sha256  -" ] || { echo "$dir: the copy failed its SHA-256 check" >&2; return 1; }
	mkdir -p "$dir/$build" && mv -f "$part" "$dir/$build/ape"
}

# Keeps the three builds used last and any used within two days, which may still be running.
prune() (
	cd "$dir" && touch -c "$build" && touch -d '2 days ago' "$part" || exit
	for old in $(ls -dt build-* | tail -n +4) part-*; do
		case $old in build-* | part-*) [ "$old" -ot "$part" ] && rm -rf "./$old" ;; esac
	done
) 2>/dev/null

install_and_run() {
	while prepare; do
		run_if_intact "$@"
		say need "$arch" "$id"
		read -r order size || exit 1
		case $order in
		take) receive "$size" && { prune; run_if_intact "$@"; }; break ;;
		skip) break ;;
		esac
	done
	rm -f "$part" 2>/dev/null
}

main() {
	part=
	token=${mark#?} # unique too, but an error that quotes it is not mistaken for the mark
	printf '%s' "$mark" >&2
	platform=$(uname -sm)
	choose_build "$platform" || { say platform "$platform"; exit 1; }
	home=${HOME:-/nonexistent}/.cache/ape
	dir=$home
	run_if_intact "$@"
	trap 'rm -f "$part" 2>/dev/null' EXIT
	trap 'exit 1' HUP PIPE TERM
	own=ape-$(id -u)
	for step in run_if_intact install_and_run; do
		for dir in "$home" "${TMPDIR:-/tmp}/$own" "/var/tmp/$own" "/dev/shm/$own"; do
			"$step" "$@"
		done
	done
	say nowhere
	exit 1
}
