//! The parts in which running contenders follow one source. All of them drain the same backlogs, in turn.

use crate::decoding::Baselines;
use crate::figures::whole;
use crate::follower::Follower;
use crate::parts::Part::{self, *};
use crate::results::Section;
use crate::rig::Rig;
use crate::shape::Shape;
use crate::site::Site;
use crate::{latency, start, targets};

pub fn run(rig: &Rig, shape: &Shape) {
    let wants = |parts: &[Part]| parts.iter().any(|&part| rig.settings.wants(part, shape));
    let has_peer = |parts| rig.settings.has_peers && wants(parts);
    if !wants(&[E2e, Capture, Direct, Latency, Start, Growth]) {
        return;
    }
    let site = &Site::new(rig, shape.clone());
    Baselines::publish(site);
    let mut followers = Vec::new();
    if wants(&[E2e, Latency, Start, Growth]) {
        let pipeline = targets::for_tailrace(site);
        let peer = has_peer(&[E2e, Latency]).then(|| Follower::debezium(site, E2e, pipeline.postgres.as_deref()));
        followers.extend([Follower::end_to_end(site, pipeline)].into_iter().chain(peer));
    }
    followers.extend(wants(&[Capture]).then(|| Follower::capture(site)));
    followers.extend(has_peer(&[Capture]).then(|| Follower::debezium(site, Capture, None)));
    followers.extend(wants(&[Direct]).then(|| Follower::direct(site)));
    warm_up(site, &mut followers);

    if wants(&[E2e, Capture, Direct]) {
        compare(site, &mut followers);
    }
    followers.extract_if(.., |follower| follower.part != E2e).for_each(Follower::close);
    if wants(&[Latency]) {
        latency::compare(site, &mut followers);
    }
    followers.drain(followers.len().min(1)..).for_each(Follower::close);
    if wants(&[Start]) {
        start::measure(site, &mut followers[0]);
    }
    if wants(&[Growth]) {
        grow(site, &mut followers);
    }
    followers.into_iter().for_each(Follower::close);
}

fn compare(site: &Site, followers: &mut [Follower]) {
    let (Site { shape, .. }, settings) = (site, &site.rig.settings);
    let parts = [E2e, Capture, Direct].into_iter().filter(|&part| settings.wants(part, shape));
    let work = format!("a backlog of {} changes to {} rows", whole(shape.changes), whole(shape.rows));
    let mut sections: Vec<_> = parts.map(|part| Section::new(part, shape, &work)).collect();
    for run in 0..settings.runs {
        eprintln!("Backlog {} of {}", run + 1, settings.runs);
        let baselines = (settings.has_peers && settings.wants(Direct, shape)).then(|| Baselines::prepare(site));
        write_backlog(site, shape.changes);
        for section in &mut sections {
            let part = section.part;
            let mut turns: Vec<_> = followers.iter_mut().filter(|follower| follower.part == part).collect();
            let is_ours_first = run % 2 == 0;
            let baselines = || baselines.iter().filter(|_| part == Direct).flat_map(|both| both.time(shape.changes));
            if !is_ours_first {
                turns.reverse();
                baselines().for_each(|(name, run)| section.add(name, run));
            }
            for follower in turns {
                section.add(follower.name(), follower.drain(&part.name(), shape.changes));
            }
            if is_ours_first {
                baselines().for_each(|(name, run)| section.add(name, run));
            }
        }
        drop(baselines);
        settle(site, followers, Follower::check);
    }
    sections.into_iter().for_each(|section| site.rig.results.report(section));
}

/// Each size is run once, on Tailrace's end-to-end pipeline.
fn grow(site: &Site, ours: &mut [Follower]) {
    let changes = site.shape.changes;
    let mut section = Section::new(Growth, &site.shape, &format!("end to end, from {} changes", whole(changes)));
    warm_up(site, ours);
    for (name, changes) in [("One backlog", changes), ("Ten backlogs", 10 * changes)] {
        write_backlog(site, changes);

        section.add(name, ours[0].drain("growth", changes));
        settle(site, ours, Follower::check);
    }
    site.rig.results.report(section);
}

/// Touches every table, as the first change to each costs more.
fn warm_up(site: &Site, followers: &mut [Follower]) {
    eprintln!("Warming up");
    site.write((site.shape.changes / 2).min(200_000));
    settle(site, followers, Follower::rest);
}

fn write_backlog(site: &Site, changes: u64) {
    site.write(changes);
    site.mark();
    site.source.admin("CHECKPOINT");
}

/// The first read of changed pages writes to the log. `catch_up` takes each follower past that, so that the next backlog
/// has only its own changes. A vacuum would have the log describe each table again.
pub fn settle<'a>(site: &Site, followers: &mut [Follower<'a>], catch_up: impl Fn(&mut Follower<'a>)) {
    let read = |table: &String| format!("SELECT count(*) FROM {table};");
    site.source.sql(
        &site
            .shape
            .table_names()
            .iter()
            .map(read)
            .fold("SET enable_indexscan = off;".into(), |all: String, one| all + &one),
    );
    site.mark();
    followers.iter_mut().for_each(catch_up);
}
