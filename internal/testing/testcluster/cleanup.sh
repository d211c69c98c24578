# Waits until stdin ends, as it does however the test binary ends. Then removes the folder
# $1, the network namespaces named after it and the processes in them.
read -r _
root=$1
set -- /run/netns/"${root##*/}"-*
if [ -e "$1" ]; then
	spaces=$(stat -c %d:%i "$@")
	tries=0
	while pids=$(stat -L -c '%d:%i %n' /proc/[0-9]*/ns/net 2>/dev/null | grep -wF "$spaces" | cut -d/ -f3) && [ -n "$pids" ]; do
		kill -9 $pids 2>/dev/null
		[ $((tries += 1)) -lt 200 ] || break
		sleep 0.02
	done
	for space; do echo "netns del ${space##*/}"; done | ip -force -batch -
fi
rm -rf "$root"
