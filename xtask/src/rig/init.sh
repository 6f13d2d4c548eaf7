#!/busybox sh
# The rig's first process. The kernel's command line sets $cloud, the cloud kernel's version.
set -eu
/busybox mkdir -p /bin /proc /host /changes /new
/busybox mount -t proc proc /proc
/busybox --install -s /bin
export PATH=/bin

for module in /modules/*; do insmod "$module"; done

share() {
    mkdir -p "$2"
    mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000,noxattr "$1" "$2"
}
fresh() {
    mkdir -p "/new$2"
    mount -t "$1" -o "${3:-rw}" "$1" "/new$2"
}

share host /host
mount -t tmpfs -o size=90% tmpfs /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work,redirect_dir=on \
    overlay /new

# Each program's loader is behind one of these links, and a link on the host is read anew every time.
chown -h 0:0 /new/bin /new/sbin /new/lib /new/lib64

fresh proc /proc
fresh sysfs /sys
fresh cgroup2 /sys/fs/cgroup
echo +cpu +memory +pids >/new/sys/fs/cgroup/cgroup.subtree_control

fresh devtmpfs /dev
fresh devpts /dev/pts mode=620,ptmxmode=666
fresh tmpfs /dev/shm
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr
# Opening one of these loads its module.
[ -e /new/dev/fuse ] || mknod /new/dev/fuse c 10 229
[ -e /new/dev/loop-control ] || mknod /new/dev/loop-control c 10 237

fresh tmpfs /run mode=755,size=90%
mkdir -m 1777 /new/run/tmp
fresh tmpfs /var/lib/pods mode=755,size=90%
share agent /new/run/rig/agent
share small /new/run/rig/small
share debian /new/run/rig/debian

# The cloud kernel looks installed, and no other does.
fresh tmpfs /boot mode=755
for file in "vmlinuz-$cloud" "config-$cloud"; do
    touch "/new/boot/$file"
    mount --bind "/new/run/rig/debian/boot/$file" "/new/boot/$file"
done
mkdir -p /new/lib/modules
mount --bind /new/run/rig/debian/lib/modules /new/lib/modules

hostname localhost
ip link set lo up

# The shell stays, to reap orphans. The root is replaced, not merely changed: user namespaces and
# the kernel's calls of modprobe depend on that.
cp /busybox /new/run/rig/busybox
exec switch_root /new /run/rig/busybox sh -c '/run/rig/agent/xtask rig-agent; exit'
