//! The `sumac` command, with the apps that come with it.

fn main() -> std::process::ExitCode {
    sumac::run(&sumac_apps::built_in())
}
