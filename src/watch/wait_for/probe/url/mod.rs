//! The response of a URL.

mod body;
mod check;
mod request;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use url::Url;

use self::body::BodyTest;
use self::check::{Expectation, UrlCheck};
use self::request::format_url;
use super::polling::PollingProbe;
use super::traits::{Condition, Probe, ProbeContext};
use crate::common::error::{UserError, bail};
use crate::watch::arguments::to_duration;
use crate::watch::wait_for::arguments::ConditionArguments;

struct UrlCondition {
    url: Url,
    expectation: Arc<Expectation>,
    interval: Option<Duration>,
}

pub(super) fn parse_condition(arguments: &ConditionArguments) -> Result<Box<dyn Condition>, UserError> {
    Ok(Box::new(UrlCondition::parse(arguments)?))
}

impl UrlCondition {
    fn parse(arguments: &ConditionArguments) -> Result<Self, UserError> {
        let url = Url::parse(arguments.url.as_deref().unwrap_or_default()).ok().filter(request::is_http);
        let Some(url) = url else {
            bail!("`url` must be a whole http or https URL, such as http://localhost:3000/health.")
        };
        if arguments.status.is_some_and(|status| !(200..600).contains(&status)) {
            bail!("`status` must be from 200 to 599; omit it to accept any 2xx status.");
        }
        let expectation = Arc::new(Expectation { status: arguments.status, body: BodyTest::compile(arguments)? });
        Ok(Self { url, expectation, interval: to_duration(arguments.every_s) })
    }
}

impl Condition for UrlCondition {
    fn describe(&self) -> String {
        let status = self.expectation.status.map_or_default(|status| format!(" status {status}"));
        let body = if self.expectation.body.is_empty() { "" } else { " with a matching body" };
        format!("url {}{status}{body}", format_url(&self.url))
    }

    fn open(self: Box<Self>, context: ProbeContext) -> BoxFuture<'static, Result<Box<dyn Probe>, UserError>> {
        Box::pin(async move {
            context.create_authorizer().authorize_url(self.url.as_str()).await?;
            let check = UrlCheck::new(context.services.host.clone(), context.session, self.url, self.expectation);
            Ok(PollingProbe::create(check, self.interval))
        })
    }
}
