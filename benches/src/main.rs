//! Benchmarks of Pods beside its peers.

fn main() {}
