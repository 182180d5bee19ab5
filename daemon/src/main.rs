//! The `rowband` command.

fn main() -> std::process::ExitCode {
    rowband::internal::cli::main()
}
