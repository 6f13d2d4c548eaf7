//! Hardware-reduced ACPI tables: how the guest finds its processors and devices, and turns off.

use acpi_tables::Aml;
use acpi_tables::aml::{
    Arg, Device, EISAName, Else, Equal, IO, If, Interrupt, Memory32Fixed, Method, Name, Notify,
    Package, Path, ResourceTemplate,
};
use acpi_tables::fadt::{FADTBuilder, Flags};
use acpi_tables::gas::{AccessSize, AddressSpace, GAS};
use acpi_tables::rsdp::Rsdp;
use acpi_tables::sdt::Sdt;

use super::Hardware;
use super::layout::{self, Slot};
use super::ports::{RESET_VALUE, SLEEP_TYPE_OFF};

const OEM: [u8; 6] = *b"PODS  ";
const OEM_TABLE: [u8; 8] = *b"MICROVM ";
const HEADER_SIZE: u32 = 36;
const NO_VGA: u16 = 1 << 2;
const NO_CMOS_CLOCK: u16 = 1 << 5;
const CHANGED: u8 = 0x80;

/// All the tables, to be placed at [`layout::ACPI_TABLES`].
pub(super) fn tables(hardware: Hardware) -> Vec<u8> {
    let mut bytes = vec![0; Rsdp::len()];
    let mut add = |table: &[u8]| {
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        let address = layout::ACPI_TABLES + bytes.len() as u64;
        bytes.extend_from_slice(table);
        address
    };
    let dsdt = add(&table(*b"DSDT", 2, &devices(hardware)));
    let fadt = add(&fadt(dsdt));
    let madt = add(&table(*b"APIC", 5, &interrupt_controllers(hardware.vcpus)));
    let listed = [fadt.to_le_bytes(), madt.to_le_bytes()];
    let xsdt = add(&table(*b"XSDT", 1, listed.as_flattened()));
    bytes[..Rsdp::len()].copy_from_slice(&encode(&Rsdp::new(OEM, xsdt)));
    bytes
}

fn table(signature: [u8; 4], revision: u8, body: &[u8]) -> Vec<u8> {
    let mut table = Sdt::new(signature, HEADER_SIZE, revision, OEM, OEM_TABLE, 1);
    table.append_slice(body);
    table.as_slice().to_vec()
}

fn encode(object: &dyn Aml) -> Vec<u8> {
    let mut bytes = Vec::new();
    object.to_aml_bytes(&mut bytes);
    bytes
}

fn fadt(dsdt: u64) -> Vec<u8> {
    let port =
        |port: u16| GAS::new(AddressSpace::SystemIo, 8, 0, AccessSize::ByteAccess, port.into());
    // The two button flags say that there are no fixed-function buttons.
    let mut fadt = FADTBuilder::new(OEM, OEM_TABLE, 1)
        .dsdt_64(dsdt)
        .flag(Flags::HwReducedAcpi)
        .flag(Flags::ResetRegSup)
        .flag(Flags::PwrButton)
        .flag(Flags::SlpButton);
    // The flags left clear deny a keyboard controller and other ISA devices.
    fadt.iapc_boot_arch = (NO_VGA | NO_CMOS_CLOCK).into();
    fadt.reset_reg = port(layout::RESET_PORT);
    fadt.reset_value = RESET_VALUE;
    fadt.sleep_control_reg = port(layout::SLEEP_PORT);
    fadt.sleep_status_reg = port(layout::SLEEP_PORT);
    encode(&fadt.finalize())
}

/// The MADT's body. Each entry starts with its kind and its length.
fn interrupt_controllers(vcpus: u32) -> Vec<u8> {
    const ENABLED: u8 = 1;
    let mut body = [layout::LOCAL_APIC.to_le_bytes(), [0; 4]].concat();
    for id in (0..=u8::MAX).take(vcpus as usize) {
        body.extend([0, 8, id, id, ENABLED, 0, 0, 0]);
    }
    body.extend([[1, 12, 0, 0], layout::IO_APIC.to_le_bytes(), [0; 4]].as_flattened());
    body
}

/// The DSDT's body.
fn devices(hardware: Hardware) -> Vec<u8> {
    let name = |name: &str, value: &dyn Aml| Name::new(name.into(), value);
    let resources = |list: &[&dyn Aml]| name("_CRS", &ResourceTemplate::new(list.to_vec()));
    let edge = |irq, shared| Interrupt::new(true, true, false, shared, irq);
    let ports = |first, count| IO::new(first, first, 1, count);

    let mut body = encode(&name("_S5_", &Package::new(vec![&SLEEP_TYPE_OFF, &0u8])));
    let mut device = |label: &str, id: &dyn Aml, rest: &[&dyn Aml]| {
        let id = name("_HID", id);
        let children = [&[&id as &dyn Aml], rest].concat();
        Device::new(Path::new(&format!("\\_SB_.{label}")), children).to_aml_bytes(&mut body);
    };

    device("PWRB", &EISAName::new("PNP0C0C"), &[]);
    let id_place = Package::new(vec![&layout::GENERATION_ID, &0u8]);
    device("VGEN", &"VMGENCTR", &[&name("_CID", &"VM_Gen_Counter"), &name("ADDR", &id_place)]);

    // The generic event device's handler is told which of its interrupts came.
    let (button, generation) = (Path::new("\\_SB_.PWRB"), Path::new("\\_SB_.VGEN"));
    let (press, renew) = (Notify::new(&button, &CHANGED), Notify::new(&generation, &CHANGED));
    let is_button = Equal::new(&Arg(0), &layout::POWER_BUTTON_IRQ);
    let (on_press, otherwise) = (If::new(&is_button, vec![&press]), Else::new(vec![&renew]));
    let handler = Method::new("_EVT".into(), 1, false, vec![&on_press, &otherwise]);
    let events = [layout::POWER_BUTTON_IRQ, layout::GENERATION_IRQ].map(|irq| edge(irq, false));
    device("GED0", &"ACPI0013", &[&resources(&[&events[0], &events[1]]), &handler]);
    device("PANC", &"QEMU0001", &[&resources(&[&ports(layout::PANIC_PORT, 1)])]);
    if hardware.console {
        let uart = resources(&[&ports(layout::SERIAL_PORT, 8), &edge(layout::SERIAL_IRQ, false)]);
        device("COM1", &EISAName::new("PNP0501"), &[&uart]);
    }
    for (index, slot) in Slot::all().take(hardware.devices).enumerate() {
        let registers = Memory32Fixed::new(true, slot.address, Slot::SIZE);
        let place = resources(&[&registers, &edge(slot.irq, true)]);
        device(&format!("V{index:03}"), &"LNRO0005", &[&name("_UID", &index), &place]);
    }
    body
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(bytes: &[u8]) -> u8 {
        bytes.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
    }

    /// Follows a pointer as the guest would, and checks what it leads to.
    fn follow<'a>(tables: &'a [u8], pointer: &[u8], signature: &[u8]) -> &'a [u8] {
        let address = u64::from_le_bytes(pointer[..8].try_into().unwrap());
        let table = &tables[usize::try_from(address - layout::ACPI_TABLES).unwrap()..];
        let table = &table[..u32::from_le_bytes(table[4..8].try_into().unwrap()) as usize];
        assert_eq!((&table[..4], sum(table)), (signature, 0));
        table
    }

    #[test]
    fn tables_link_up_and_sum_to_zero() {
        for (vcpus, devices, console) in [(1, 0, false), (3, 5, true), (32, 64, true)] {
            let tables = tables(Hardware { vcpus, memory: 0, devices, console });
            assert!(layout::ACPI_TABLES + tables.len() as u64 <= layout::LOADABLE.start);
            assert_eq!(&tables[..8], b"RSD PTR ");
            assert_eq!((sum(&tables[..20]), sum(&tables[..36])), (0, 0));
            let xsdt = follow(&tables, &tables[24..], b"XSDT");
            let madt = follow(&tables, &xsdt[44..], b"APIC");
            assert_eq!(madt.len(), 44 + 8 * vcpus as usize + 12);
            let fadt = follow(&tables, &xsdt[36..], b"FACP");
            let dsdt = follow(&tables, &fadt[140..], b"DSDT");
            let count = |id: &[u8]| dsdt.windows(id.len()).filter(|at| *at == id).count();
            assert_eq!((count(b"LNRO0005"), count(b"COM1")), (devices, console.into()));
        }
    }
}
