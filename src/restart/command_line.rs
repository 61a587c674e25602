//! The command line that starts this host again.

use crate::host::LaunchInfo;

/// `port` is None for a host with no web server. `patch` is the path of an additional overlay, for a trial boot.
pub(super) fn build_command(launch: &LaunchInfo, port: Option<u16>, patch: Option<&str>) -> Vec<String> {
    let mut command = launch.program.clone();
    command.extend(patch.into_iter().flat_map(|patch| ["--patch".into(), patch.into()]));
    // `dsh web` is short for `dsh --profile web`, but only as the first argument.
    if patch.is_some() && launch.args.first().is_some_and(|first| !first.starts_with('-')) {
        command.push("--profile".into());
    }
    let mut args = launch.args.iter();
    while let Some(arg) = args.next() {
        let (flag, has_value) = arg.split_once('=').map_or((arg.as_str(), false), |(flag, _)| (flag, true));
        match flag {
            "--no-open" if port.is_some() => {}
            // `--from-default-profile` would delete and recreate the profile.
            "--port" | "--from-default-profile" if port.is_some() || flag != "--port" => {
                if !has_value {
                    args.next();
                }
            }
            _ => command.push(arg.clone()),
        }
    }
    command.extend(port.into_iter().flat_map(|port| ["--no-open".into(), "--port".into(), port.to_string()]));
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rebuild_args(args: &str, port: Option<u16>, patch: Option<&str>) -> String {
        let args = args.split(' ').map(String::from).collect();
        let launch = LaunchInfo {
            program: vec!["dsh".into()],
            args,
            cwd: String::new(),
            env: [].into(),
            listener: None,
            can_exec: true,
        };
        build_command(&launch, port, patch)[1..].join(" ")
    }

    #[test]
    fn the_port_is_kept_and_the_command_does_not_grow() {
        let first_command = rebuild_args("web --port 0 --host ::1 --port=1 --no-open", Some(4242), None);
        assert_eq!(first_command, "web --host ::1 --no-open --port 4242");
        assert_eq!(rebuild_args(&first_command, Some(4242), None), first_command);
    }

    #[test]
    fn the_profile_is_not_recreated() {
        assert_eq!(rebuild_args("mine --from-default-profile web --port 7", None, None), "mine --port 7");
        assert_eq!(rebuild_args("--from-default-profile=web --profile mine", None, None), "--profile mine");
    }

    #[test]
    fn the_patch_of_a_trial_boot_precedes_the_profile() {
        assert_eq!(rebuild_args("web", Some(0), Some("p.yml")), "--patch p.yml --profile web --no-open --port 0");
        assert_eq!(rebuild_args("--profile d", None, Some("p.yml")), "--patch p.yml --profile d");
    }
}
