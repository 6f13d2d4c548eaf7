//! What the vCPU threads share, and the loop that each of them runs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use kvm_ioctls::{VcpuExit, VcpuFd};
use vmm_sys_util::eventfd::EventFd;

use crate::arch::{self, Ports};
use crate::bus::MmioBus;
use crate::console::Feed;
use crate::control::Control;
use crate::{Crash, Exit, kick, lock};

pub(crate) struct Machine {
    pub(crate) control: Arc<Control>,
    /// Each is locked by its thread, except while the guest is paused.
    pub(crate) vcpus: Vec<Mutex<VcpuFd>>,
    pub(crate) ports: Ports,
    pub(crate) mmio: MmioBus,
    pub(crate) power_button: PowerButton,
    pub(crate) console: Option<Feed>,
}

impl Machine {
    /// A vCPU thread's whole life.
    pub(crate) fn run(&self, index: usize) {
        while let Some(_turn) = self.control.take_turn() {
            let mut vcpu = lock(&self.vcpus[index]);
            // A bug in the monitor must not leave the embedder waiting on a dead guest.
            let ran = catch_unwind(AssertUnwindSafe(|| self.run_until_kicked(&mut vcpu)));
            match ran.unwrap_or(Some(Exit::Crash(Crash::Kvm))) {
                Some(exit) => self.end(exit),
                None => arch::note_pause(&vcpu),
            }
        }
        if let Some(console) = &self.console {
            console.close();
        }
    }

    fn run_until_kicked(&self, vcpu: &mut VcpuFd) -> Option<Exit> {
        loop {
            match vcpu.run() {
                // Registers are read as memory, so nothing is at this address.
                Ok(VcpuExit::MmioRead(_, data)) => data.fill(0xff),
                Ok(VcpuExit::MmioWrite(address, data)) => self.mmio.write(address, data),
                Ok(VcpuExit::IoIn(port, data)) => self.ports.read(port, data),
                Ok(VcpuExit::IoOut(port, data)) => {
                    if let Some(exit) = self.ports.write(port, data) {
                        return Some(exit);
                    }
                }
                Ok(VcpuExit::Shutdown) => return Some(Exit::Crash(Crash::TripleFault)),
                // A waiting processor has been woken by the first.
                Err(error) if error.errno() == libc::EAGAIN => {}
                Err(error) if error.errno() == libc::EINTR => {
                    kick::clear();
                    return None;
                }
                Ok(_) | Err(_) => return Some(Exit::Crash(Crash::Kvm)),
            }
        }
    }

    fn end(&self, exit: Exit) {
        self.control.end(match exit {
            Exit::PowerOff if self.power_button.pressed.load(Ordering::SeqCst) => Exit::Shutdown,
            exit => exit,
        });
    }
}

pub(crate) struct PowerButton {
    interrupt: EventFd,
    pressed: AtomicBool,
}

impl PowerButton {
    pub(crate) fn new(interrupt: EventFd) -> Self {
        Self { interrupt, pressed: AtomicBool::new(false) }
    }

    /// Takes no lock, so a signal handler may call it.
    pub(crate) fn press(&self) {
        self.pressed.store(true, Ordering::SeqCst);
        // This fails only when an interrupt is already pending.
        let _ = self.interrupt.write(1);
    }
}
