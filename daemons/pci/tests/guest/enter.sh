# Run as PID 1 of fresh namespaces, with a listening socket as standard input. Builds a root in
# $1 that shares only a read-only /usr with this machine, runs $3 there, and becomes pci ($2).
set -eu
exec 3<&0 </dev/null
PATH=$PATH:/usr/sbin:/sbin
cd "$1"
mkdir -p dev etc proc root run tmp usr
for name in bin lib lib64 sbin; do
    if [ -L "/$name" ]; then
        ln -sfn "$(readlink "/$name")" "$name"
    elif [ -d "/$name" ]; then
        mkdir -p "$name"
        mount --rbind -o ro "/$name" "$name"
    fi
done
mount --rbind -o ro /usr usr
mount -t proc proc proc
# In a sticky /dev, the kernel would refuse `>/dev/null` to all but the owner of the device.
for folder in dev run usr/local/sbin; do
    mount -t tmpfs -o mode=755 tmpfs "$folder"
done
for name in null tty urandom zero; do
    : >"dev/$name"
    mount --bind "/dev/$name" "dev/$name"
done
mkdir dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
: >usr/local/sbin/pci
mount --bind -o ro "$2" usr/local/sbin/pci
for name in halt poweroff reboot; do
    ln -s pci "usr/local/sbin/$name"
done
exec chroot . /bin/sh -ec "$3
exec env -i /usr/local/sbin/pci init --listen-fd 3"
