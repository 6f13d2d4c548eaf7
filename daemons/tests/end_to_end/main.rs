//! The shipped programs, with real sandboxes, driven as a user drives them.

mod bad_input;
mod command_line;
#[path = "../common/conformance.rs"]
mod conformance;
mod daemon;
#[path = "../common/example.rs"]
mod example;
mod kernel;
#[path = "../common/lab.rs"]
mod lab;
mod outside;
mod sandbox;

const RUNTIME: &str = "sandbox";

#[test]
fn the_example_works_for_an_ordinary_user() {
    example::serves_scales_and_leaves_nothing(&lab::Lab::as_ordinary_user(""));
}
