//! Boots a guest and reads its output: `boot_guest KERNEL INITRAMFS`.

use std::io::{self, BufRead, BufReader, Write};

use pritunl_vmm::{Initramfs, Kernel, Vm};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = |n| std::env::args_os().nth(n).ok_or("usage: boot_guest KERNEL INITRAMFS");
    let (output, console) = io::pipe()?;
    let vm = Vm::builder(Kernel::open(path(1)?)?)
        .initramfs(Initramfs::open(path(2)?)?)
        .memory_mib(256)
        .console(console)
        .start()?;
    for line in BufReader::new(output).lines() {
        writeln!(io::stdout(), "guest: {}", line?)?;
    }
    Ok(writeln!(io::stdout(), "{}", vm.wait())?)
}
