//! From starting the end-to-end pipeline to its first change in the target, and its CPU once there are no more.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use crate::engine::Engine;
use crate::figures::{Figure, Run};
use crate::follower::Follower;
use crate::parts::Part;
use crate::results::Section;
use crate::site::Site;

/// Twice the time between capture's looks at the catalog.
const IDLENESS: Duration = Duration::from_secs(6);

pub fn measure(site: &Site, follower: &mut Follower) {
    let mut section = Section::new(Part::Start, &site.shape, "end to end, with its plugins compiled before");
    follower.resume();
    for _ in 0..site.rig.settings.runs {
        let Engine::Tailrace(ours) = &mut follower.engine else { panic!("only Tailrace is started") };
        let started = ours.restart(site, |_| {
            site.mark();
            SystemTime::now()
        });
        let seconds = follower.catch_up().1.duration_since(started).unwrap().as_secs_f64();
        section.add("Start to first change", Run::from([(Figure::Seconds, seconds)]));
    }

    // The last cycle's statistics are written after a lull.
    sleep(Duration::from_millis(1500));
    let idle = follower.measure("idle", |_| (1, (sleep(IDLENESS), IDLENESS).1));
    let share = idle[&Figure::CpuSeconds] / IDLENESS.as_secs_f64();
    section.add("Idle", Run::from([(Figure::CpuPercent, share * 100.0), (Figure::PeakMb, idle[&Figure::PeakMb])]));
    follower.check();
    site.rig.results.report(section);
}
