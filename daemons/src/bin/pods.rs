//! The `pods` program.

fn main() -> std::process::ExitCode {
    pods::pods()
}
