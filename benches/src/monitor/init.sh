#!/bin/busybox sh
# The guest's first process. It reports in lines of `@ NAME VALUE`, and then waits to be ended.
# The kernel's command line sets $mib, the data for each transfer, when there is work to do,
# or $echo_port, for a guest that is to be saved.
echo "@ init 0"
set -eu -o pipefail
export PATH=/bin
# Lets the serial line send the reason before the kernel panics.
trap "busybox sleep 1" EXIT
if [ -n "${echo_port:-}" ]; then
    socat "VSOCK-LISTEN:$echo_port" PIPE &
    busybox sleep 1
    echo "@ listening 0"
fi
[ -n "${mib:-}" ] || exec busybox sleep 100000

busybox mount -t proc proc /proc
busybox mount -t tmpfs tmpfs /tmp
# One of the libraries of fio reserves more than the guest has.
echo 1 >/proc/sys/vm/overcommit_memory
busybox ip address add "$guest/24" dev eth0
busybox ip link set eth0 up

# Of fio's terse fields, 3 is the job, 7 and 48 are KiB/s read and written, and 8 and 49 IOPS.
small="--bs=4k --iodepth=32 --io_size=$((mib / 4))m"
large="--bs=1m --iodepth=4 --io_size=$((mib * 4))m"
fio --minimal --thread --filename=/dev/vdb --direct=1 --ioengine=libaio --stonewall \
    --name=write --rw=write $large --end_fsync=1 \
    --name=read --rw=read $large \
    --name=random-write --rw=randwrite $small --end_fsync=1 \
    --name=random-read --rw=randread $small >/tmp/fio
busybox awk -F';' '{ print "@", $3, ($3 ~ /random/ ? $8 + $49 : ($7 + $48) / 1024) }' /tmp/fio

transfer() {
    name=$1
    shift
    iperf3 --client "$host" --bytes "$((mib * 2))M" --interval 0 --format m "$@" >/tmp/iperf3
    busybox awk -v name="$name" '/receiver/ { print "@", name, $(NF - 2) }' /tmp/iperf3
}
transfer send
transfer receive --reverse

echo "@ done 0"
exec busybox sleep 100000
