//! Tests of the real `pci`, as the init of real namespaces.

mod boot;
mod commands;
mod exec;
mod harness;
mod stop;
