#!/busybox sh
# The first process of an emulated host. It takes the files of the node that runs the emulator as its own, but cannot change them.
set -e
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mkdir /node
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=524288 node /node
exec /busybox chroot /node /bin/sh -ec "$(/busybox cat /start)"
