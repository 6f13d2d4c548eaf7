//! Saves the guest when `SIGUSR1` comes.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use vmm_sys_util::signal::create_sigset;

use crate::error::During;
use crate::{Exit, SnapshotFault, Vm, VmError};

pub(super) const SIGNAL: i32 = libc::SIGUSR1;

pub(super) struct Saver(JoinHandle<Result<(), VmError>>);

impl Saver {
    /// Every thread must have the signal blocked. Nothing is saved until the sender is dropped.
    pub(super) fn start(vm: Arc<Vm>, file: File) -> Result<(Sender<()>, Self), VmError> {
        const ACT: &str = "wait for the signal to save";
        let set = create_sigset(&[SIGNAL]).during(ACT)?;
        let (latch, released) = mpsc::channel();
        let work = move || {
            let _ = released.recv();
            // SAFETY: the set is initialized, and the number is written to a live integer.
            unsafe { libc::sigwait(&set, &mut 0) };
            vm.pause();
            let saved = vm.save(&file);
            vm.machine.control.end(Exit::Saved);
            saved
        };
        thread::Builder::new()
            .name("saver".into())
            .spawn(work)
            .map(|it| (latch, Self(it)))
            .during(ACT)
    }

    /// The guest must have ended.
    pub(super) fn finish(self) -> Result<(), VmError> {
        // SAFETY: the thread has not been joined, so its id is still its own.
        unsafe { libc::pthread_kill(self.0.as_pthread_t(), SIGNAL) };
        match self.0.join() {
            Ok(Err(VmError::Snapshot(SnapshotFault::Ended))) => Ok(()),
            Ok(result) => result,
            Err(panic) => std::panic::resume_unwind(panic),
        }
    }
}
