//! The I/O ports: a serial line, and the ways in which a guest ends.

use std::io;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use vm_superio::serial::{NoEvents, SerialState};
use vm_superio::{Serial, Trigger};
use vmm_sys_util::eventfd::EventFd;

use super::layout::{PANIC_PORT, RESET_PORT, SERIAL_PORT, SLEEP_PORT};
use crate::console::Feed;
use crate::{Crash, Exit, lock};

pub(super) const SLEEP_TYPE_OFF: u8 = 5;
const SLEEP_ENABLE: u8 = 1 << 5;
const POWER_OFF: u8 = SLEEP_TYPE_OFF << 2 | SLEEP_ENABLE;
pub(super) const RESET_VALUE: u8 = 1 << 2;
const PANICKED: u8 = 1;

/// Of the keyboard controller only the reset line exists, for `reboot=k`.
const KEYBOARD_PORT: u16 = 0x64;
const KEYBOARD_RESET: u8 = 0xfe;
/// Ready for a command, yet never drained: a reset does not wait, and a probe soon gives up.
const KEYBOARD_STATUS: u8 = 1;

/// Linux leaves this mark for the firmware before a warm reset, and clears it before a cold one.
/// Under `reboot=panic_warm` only a panic's reset is warm, so a panic shows without any driver.
const WARM_RESET_FLAG: GuestAddress = GuestAddress(0x472);
const WARM_RESET: u16 = 0x1234;

/// What a read sees where nothing answers.
const FLOATING: u8 = 0xff;

struct Irq(EventFd);

impl Trigger for Irq {
    type E = io::Error;

    fn trigger(&self) -> io::Result<()> {
        self.0.write(1)
    }
}

type Uart = Mutex<Serial<Irq, NoEvents, Feed>>;

/// The serial line's registers. It has no input.
#[derive(Deserialize, Serialize)]
pub(crate) struct UartState([u8; 9]);

fn registers_of(state: &mut SerialState) -> [&mut u8; 9] {
    [
        &mut state.baud_divisor_low,
        &mut state.baud_divisor_high,
        &mut state.interrupt_enable,
        &mut state.interrupt_identification,
        &mut state.line_control,
        &mut state.line_status,
        &mut state.modem_control,
        &mut state.modem_status,
        &mut state.scratch,
    ]
}

pub(crate) struct Ports {
    serial: Option<Uart>,
    memory: GuestMemoryMmap,
}

impl Ports {
    pub(crate) fn new(
        memory: GuestMemoryMmap,
        serial: Option<(EventFd, Feed)>,
        saved: Option<&UartState>,
    ) -> Self {
        let mut state = SerialState::default();
        for (register, value) in
            registers_of(&mut state).into_iter().zip(saved.iter().flat_map(|it| it.0))
        {
            *register = value;
        }
        // Only too much input, or an interrupt that is already pending, would make it fail.
        let uart = |(irq, feed)| Serial::from_state(&state, Irq(irq), NoEvents, feed).ok();
        Self { serial: serial.and_then(uart).map(Mutex::new), memory }
    }

    pub(crate) fn save(&self) -> Option<UartState> {
        Some(UartState(registers_of(&mut lock(self.serial.as_ref()?).state()).map(|it| *it)))
    }

    /// Every register is one byte wide, so a longer access counts as a repeated one.
    pub(crate) fn read(&self, port: u16, data: &mut [u8]) {
        if let Some((uart, register)) = self.serial_register(port) {
            let mut uart = lock(uart);
            return data.fill_with(|| uart.read(register));
        }
        data.fill(match port {
            KEYBOARD_PORT => KEYBOARD_STATUS,
            PANIC_PORT => PANICKED,
            SLEEP_PORT | RESET_PORT => 0,
            _ => FLOATING,
        });
    }

    /// Returns the exit that the write asks for, if any.
    pub(crate) fn write(&self, port: u16, data: &[u8]) -> Option<Exit> {
        if let Some((uart, register)) = self.serial_register(port) {
            let mut uart = lock(uart);
            for byte in data {
                // Only the interrupt can fail, and only when one is already pending.
                let _ = uart.write(register, *byte);
            }
            return None;
        }
        match (port, *data.first()?) {
            (SLEEP_PORT, POWER_OFF) => Some(Exit::PowerOff),
            (KEYBOARD_PORT, KEYBOARD_RESET) => Some(self.reset()),
            (RESET_PORT, value) if value & RESET_VALUE != 0 => Some(self.reset()),
            (PANIC_PORT, value) if value & PANICKED != 0 => Some(Exit::Crash(Crash::Panic)),
            _ => None,
        }
    }

    fn serial_register(&self, port: u16) -> Option<(&Uart, u8)> {
        let register = u8::try_from(port.checked_sub(SERIAL_PORT)?).ok()?;
        Some((self.serial.as_ref()?, register)).filter(|_| register < 8)
    }

    fn reset(&self) -> Exit {
        match self.memory.read_obj(WARM_RESET_FLAG) {
            Ok(WARM_RESET) => Exit::Crash(Crash::Panic),
            _ => Exit::Reboot,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::console::Console;
    use crate::{MIB, memory, testing};

    fn ports(feed: Option<Feed>) -> Ports {
        let serial = feed.map(|feed| (EventFd::new(libc::EFD_NONBLOCK).unwrap(), feed));
        Ports::new(memory::allocate(MIB, false).unwrap(), serial, None)
    }

    #[test]
    fn a_warm_reset_is_a_panic() {
        let ports = ports(None);
        for (mark, exit) in [(0, Exit::Reboot), (WARM_RESET, Exit::Crash(Crash::Panic))] {
            ports.memory.write_obj(mark, WARM_RESET_FLAG).unwrap();
            assert_eq!(ports.write(0xcf9, &[6]), Some(exit));
            assert_eq!(ports.write(0x64, &[0xfe]), Some(exit));
        }
    }

    #[test]
    fn only_four_ports_end_the_guest() {
        let ports = ports(None);
        let ends = |port: &u16| (0..=255).any(|value| ports.write(*port, &[value]).is_some());
        let ending: Vec<u16> = (0..0x1000).filter(ends).collect();
        assert_eq!(ending, [0x64, 0x505, 0x600, 0xcf9]);
        // Linux clears the wake status through the same port before it sleeps.
        assert_eq!(ports.write(SLEEP_PORT, &[0x80]), None);
    }

    proptest! {
        #![proptest_config(testing::seeded(64))]

        #[test]
        fn any_accesses_leave_the_serial_line_working(
            accesses in vec((prop_oneof![any::<u16>(), 0x3f7..0x401u16], vec(any::<u8>(), 0..80), any::<bool>()), 0..100),
        ) {
            let (reader, writer) = io::pipe().unwrap();
            let console = Console::start(Box::new(writer)).unwrap();
            let ports = ports(Some(console.feed()));
            for (port, mut data, is_write) in accesses {
                if is_write {
                    ports.write(port, &data);
                } else {
                    ports.read(port, &mut data);
                }
            }
            // Out of divisor and loopback modes.
            ports.write(SERIAL_PORT + 3, &[3]);
            ports.write(SERIAL_PORT + 4, &[0]);
            ports.write(SERIAL_PORT, b"still here");
            drop(console);
            let output: Vec<u8> = io::Read::bytes(io::BufReader::new(reader)).flatten().collect();
            prop_assert!(output.ends_with(b"still here"));
        }
    }
}
