//! The `sumac` command, with the apps that come with it.

fn main() -> std::process::ExitCode {
    sumac::run(&sumac_circuits::apps::built_in())
}
