//! The monitor's two signal handlers.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io::{self, Write};
use std::ptr;
use std::sync::{Arc, OnceLock, Weak};

use vmm_sys_util::signal::{create_sigset, register_signal_handler};

use super::MonitorError;
use super::status::VIOLATION_STATUS;
use crate::Vm;
use crate::arch::syscalls;
use crate::machine::Machine;

/// The handler runs only on the thread that owns the VM, so it never holds the last reference.
static MACHINE: OnceLock<Weak<Machine>> = OnceLock::new();

/// Keeps `SIGTERM` pending until there is a button to press, and off all threads made meanwhile.
/// The signal to save stays blocked for good.
pub(super) fn hold_requests() -> Result<(), MonitorError> {
    mask(libc::SIG_UNBLOCK, libc::SIGSYS)?;
    mask(libc::SIG_BLOCK, super::saver::SIGNAL)?;
    mask(libc::SIG_BLOCK, libc::SIGTERM)
}

pub(super) fn press_on_termination(vm: &Vm) -> Result<(), MonitorError> {
    extern "C" fn press(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        if let Some(machine) = MACHINE.get().and_then(Weak::upgrade) {
            machine.power_button.press();
        }
    }
    MACHINE.get_or_init(|| Arc::downgrade(&vm.machine));
    register_signal_handler(libc::SIGTERM, press)
        .map_err(MonitorError::confining("handle SIGTERM"))?;
    mask(libc::SIG_UNBLOCK, libc::SIGTERM)
}

pub(super) fn report_violations() -> Result<(), MonitorError> {
    register_signal_handler(libc::SIGSYS, report).map_err(MonitorError::confining("handle SIGSYS"))
}

/// Neither allocates nor locks: the interrupted thread may be inside the allocator.
extern "C" fn report(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid context to a handler installed with `SA_SIGINFO`.
    let (number, request) = syscalls::interrupted(unsafe { &*context.cast() });
    let name = usize::try_from(number).ok().and_then(syscalls::name);
    let name = name.unwrap_or("unknown");
    let mut line = io::Cursor::new([0; 128]);
    let _ = write!(line, "the monitor made a forbidden system call: {name} ({number})");
    let _ = match number {
        libc::SYS_ioctl => writeln!(line, ", request {request:#x}"),
        _ => writeln!(line),
    };
    let length = usize::try_from(line.position()).unwrap_or(0);
    // SAFETY: the first `length` bytes lie in the buffer, and both calls are safe in a handler.
    unsafe {
        libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), length);
        libc::_exit(VIOLATION_STATUS.into());
    }
}

fn mask(how: c_int, signal: c_int) -> Result<(), MonitorError> {
    let set = create_sigset(&[signal]).map_err(MonitorError::confining("mask signals"))?;
    // SAFETY: the set is initialized, and the old mask is not asked for.
    unsafe { libc::pthread_sigmask(how, &set, ptr::null_mut()) };
    Ok(())
}
