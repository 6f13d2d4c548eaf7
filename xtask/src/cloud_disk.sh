# Makes disk.qcow2 in the working folder, laid out as vendors' cloud images are. It needs root.
set -eu
PATH=$PATH:/usr/sbin

mmdebstrap --quiet --variant=essential --dpkgopt=force-unsafe-io bookworm root \
    --include=cloud-guest-utils,cloud-init,dbus,e2fsprogs,fdisk,grub-efi-amd64-signed,iproute2 \
    --include=linux-image-cloud-amd64,netplan.io,nginx-light,openssh-server,shim-signed \
    --include=systemd-sysv,udev,zstd
echo 'LABEL=root / ext4 defaults 0 0' > root/etc/fstab
echo 'datasource_list: [NoCloud]' > root/etc/cloud/cloud.cfg.d/99_tests.cfg
systemctl --quiet --root=root enable systemd-networkd
systemctl --quiet --root=root disable nginx
rm -f root/etc/ssh/ssh_host_* root/etc/resolv.conf
: > root/etc/machine-id

mkdir -p esp/EFI/BOOT esp/EFI/debian
cp root/usr/lib/shim/shimx64.efi.signed esp/EFI/BOOT/BOOTX64.EFI
cp root/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed esp/EFI/BOOT/grubx64.efi
printf '%s\n' 'search --label root --set' 'linux /vmlinuz root=LABEL=root console=ttyS0 quiet' \
    'initrd /initrd.img' boot > esp/EFI/debian/grub.cfg

truncate --size 1100M disk.raw
printf 'label: gpt\nstart=1MiB, size=15MiB, type=U\nstart=16MiB, size=1GiB, type=L\n' |
    sfdisk --quiet disk.raw
mformat -i disk.raw@@1M -T 30720 ::
mcopy -s -i disk.raw@@1M esp/EFI ::
mkfs.ext4 -q -F -L root -d root -E offset=$((16 << 20)) disk.raw 1G
qemu-img convert -f raw -O qcow2 disk.raw disk.qcow2
rm -r root esp disk.raw
