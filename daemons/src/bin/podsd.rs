//! The `podsd` program.

fn main() -> std::process::ExitCode {
    pods::podsd()
}
