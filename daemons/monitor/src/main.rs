//! Runs one confined microVM.

fn main() {}
