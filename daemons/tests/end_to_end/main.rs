//! The shipped programs, with real guests, driven as a user drives them.
//!
//! `conformance` is what every runtime must pass, and runs on the one that `PODS_RUNTIME` names.

mod bad_input;
mod command_line;
mod conformance;
mod daemon;
mod example;
mod lab;
mod outside;
mod sandbox;
