//! A TCP port that opens or closes.

use std::time::Duration;

use futures_util::future::BoxFuture;
use url::Host;

use super::connect::{PortStatus, get_port_status, is_loopback};
use super::observation::create_observation;
use super::polling::{Attempt, AttemptKind, Check, PollingProbe};
use super::traits::{Condition, ConditionState, Observation, Probe, ProbeContext};
use crate::common::error::{UserError, bail};
use crate::host::schema::non_blank;
use crate::watch::arguments::to_duration;
use crate::watch::wait_for::arguments::{ConditionArguments, TargetState};

struct PortCondition {
    host: Host,
    port: u16,
    awaits_open: bool,
    interval: Option<Duration>,
}

pub(super) fn parse_condition(arguments: &ConditionArguments) -> Result<Box<dyn Condition>, UserError> {
    Ok(Box::new(PortCondition::parse(arguments)?))
}

impl PortCondition {
    fn parse(arguments: &ConditionArguments) -> Result<Self, UserError> {
        let Some(port) = arguments.port.filter(|port| *port > 0) else { bail!("`port` must be from 1 to 65535.") };
        let awaits_open = match arguments.state {
            None | Some(TargetState::Open) => true,
            Some(TargetState::Closed) => false,
            Some(_) => bail!("The `state` of a port is \"open\" or \"closed\"."),
        };
        let name = non_blank(&arguments.host).map_or("localhost", str::trim);
        let Ok(host) = name.parse().map(Host::Ipv6).or_else(|_| Host::parse(name)) else {
            bail!("`host` must be only a name or an IP address, without a scheme or a port; for a URL, use `url`.")
        };
        Ok(Self { host, port, awaits_open, interval: to_duration(arguments.every_s) })
    }
}

impl Condition for PortCondition {
    fn describe(&self) -> String {
        let state = if self.awaits_open { "open" } else { "closed" };
        match self.host.to_string().as_str() {
            "localhost" => format!("port {} {state}", self.port),
            host => format!("port {host}:{} {state}", self.port),
        }
    }

    fn open(self: Box<Self>, context: ProbeContext) -> BoxFuture<'static, Result<Box<dyn Probe>, UserError>> {
        Box::pin(async move {
            let host = self.host.to_string();
            context.create_authorizer().authorize_port(host.trim_matches(['[', ']']), self.port).await?;
            let interval = self.interval;
            Ok(PollingProbe::create(*self, interval))
        })
    }
}

impl Check for PortCondition {
    fn run_attempt(&mut self) -> BoxFuture<'_, Attempt> {
        Box::pin(async move {
            let (is_met, summary) = match get_port_status(&self.host, self.port).await {
                PortStatus::Open => (self.awaits_open, "it accepts connections".into()),
                PortStatus::Refused => (!self.awaits_open, "connection refused".into()),
                PortStatus::Unknown(error) | PortStatus::Unroutable(error) => (false, error),
            };
            let state = if is_met { ConditionState::Met } else { ConditionState::Pending };
            let kind = if is_loopback(&self.host) { AttemptKind::LoopbackConnect } else { AttemptKind::RemoteConnect };
            Attempt::new(create_observation(state, summary), kind)
        })
    }

    fn describe_unfinished(&self) -> Observation {
        create_observation(ConditionState::Pending, "the connection was neither accepted nor refused")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tokio::net::TcpSocket;

    use super::*;

    fn parse_port(arguments: Value) -> Result<PortCondition, UserError> {
        PortCondition::parse(&serde_json::from_value(arguments).unwrap())
    }

    #[tokio::test]
    async fn a_port_that_starts_listening_is_open_and_not_closed() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let port = socket.local_addr().unwrap().port();
        let create_probe = |state| {
            PollingProbe::create(parse_port(json!({"port": port, "host": "127.0.0.1", "state": state})).unwrap(), None)
        };
        let mut probe = create_probe("open");
        assert_eq!(probe.observe().await.state, ConditionState::Pending);
        // macOS does not refuse a connection to a bound socket.
        if !cfg!(target_os = "macos") {
            let expected = create_observation(ConditionState::Met, "connection refused");
            assert_eq!(create_probe("closed").observe().await, expected);
        }
        let _listener = socket.listen(8).unwrap();
        assert_eq!(probe.observe().await.state, ConditionState::Met);
        assert_eq!(create_probe("closed").observe().await.state, ConditionState::Pending);
    }

    #[test]
    fn the_host_is_a_name_or_an_address() {
        let describe_host = |host| parse_port(json!({"port": 80, "host": host})).map(|port| port.describe());
        assert_eq!(describe_host("LocalHost").unwrap(), "port 80 open");
        assert_eq!([describe_host("::1").unwrap(), describe_host("[::1]").unwrap()], ["port [::1]:80 open"; 2]);
        assert!(["http://db", "db:5432"].into_iter().all(|host| describe_host(host).is_err()));
        assert!(parse_port(json!({"port": 0})).is_err() && parse_port(json!({"port": 1, "state": "gone"})).is_err());
    }
}
