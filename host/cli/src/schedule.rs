//! The times at which a target is written.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::Deserialize;
use tailrace_core::{Result, Signal, fatal};

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Times(Box<Cron>);

impl TryFrom<String> for Times {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let expected = "expected cron's five fields, such as \"0 2 * * *\", or six with the second first";
        let times = Self(parser.parse(&text).map_err(|_| expected)?.into());
        let first = Schedule { times: &times, zone: None }.after(Timestamp::now());
        first.map(|_| times).map_err(|_| "expected a schedule whose time comes")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(TimeZone);

impl TryFrom<String> for Zone {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        TimeZone::get(&name).map(Self).map_err(|_| "expected the IANA name of a time zone, such as \"Europe/Oslo\"")
    }
}

#[derive(Clone, Copy)]
pub struct Schedule<'a> {
    pub times: &'a Times,
    pub zone: Option<&'a Zone>,
}

impl Schedule<'_> {
    fn after(&self, time: Timestamp) -> Result<ZonedDateTime> {
        let zone = self.zone.map_or(TimeZone::UTC, |zone| zone.0.clone());
        let whole = Timestamp::from_second(time.as_second()).unwrap_or(time).to_zoned_datetime(zone);
        self.times.0.find_next_occurrence(&whole, false).map_err(|_| fatal!("the target's `schedule` has no next time"))
    }

    pub fn await_next(&self, stop: &Signal) -> Result<()> {
        let next = self.after(Timestamp::now())?;
        log::info!("the target is next written at {next}");
        // By the wall clock, which goes on while a machine is suspended.
        while let Ok(left) = Duration::try_from(Timestamp::now().duration_until(next.timestamp())) {
            stop.sleep(left.min(Duration::from_secs(1)))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daily_time_comes_once_on_the_days_when_the_clocks_change() {
        let (times, zone) =
            ("30 2 * * *".to_string().try_into().unwrap(), "Europe/Oslo".to_string().try_into().unwrap());
        let next =
            |zone, time: &str| Schedule { times: &times, zone }.after(time.parse().unwrap()).unwrap().timestamp();
        for (now, expected) in [
            ("2027-01-04T01:29:59.9Z", "2027-01-04T01:30:00Z"),
            ("2027-03-27T01:30:00Z", "2027-03-28T01:00:00Z"),
            ("2027-10-30T00:30:00Z", "2027-10-31T00:30:00Z"),
            ("2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"),
        ] {
            assert_eq!(next(Some(&zone), now).to_string(), expected);
        }
        assert_eq!(next(None, "2027-07-01T00:00:00Z").to_string(), "2027-07-01T02:30:00Z");
    }
}
