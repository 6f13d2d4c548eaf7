//! The guest agent of Pods.

fn main() {}
