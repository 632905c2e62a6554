fn main() -> std::process::ExitCode {
    git_harness::cli::main()
}
