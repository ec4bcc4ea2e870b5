//! What `init`, `check` and `drop` ask of the server.

use serde::Deserialize;
use tailrace_core::{Admin, Audit, Finding, Report, Result, Signal, State, TableName, fatal, nearest};

use crate::audit::PostgresAudit;
use crate::catalog::Catalog;
use crate::roster::Roster;
use crate::session::Session;
use crate::shape::Shape;
use crate::slot::Slot;
use crate::{Config, obstacles, server};

#[derive(Deserialize)]
struct Settings {
    version: u32,
    database: String,
    role: String,
    wal_level: String,
    is_standby: bool,
    gives_feedback: bool,
    may_replicate: bool,
    is_rds: bool,
    may_create: bool,
    free_slots: i64,
    unlimited_wal: bool,
}

const SETTINGS: &str = "
    SELECT current_setting('server_version_num')::int AS version, current_database() AS database, rolname AS role,
        current_setting('wal_level') AS wal_level, pg_is_in_recovery() AS is_standby,
        current_setting('hot_standby_feedback')::bool AS gives_feedback,
        rolsuper OR rolreplication OR coalesce(pg_has_role(rds, 'USAGE'), false) AS may_replicate,
        rds IS NOT NULL AS is_rds, has_database_privilege(current_database(), 'CREATE') AS may_create,
        current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots) AS free_slots,
        current_setting('max_slot_wal_keep_size', true) IS NOT DISTINCT FROM '-1' AS unlimited_wal
    FROM pg_roles, CAST(to_regrole('rds_replication') AS oid) AS rds WHERE rolname = current_user";

pub struct PostgresAdmin {
    config: Config,
    session: Session,
    stop: Signal,
}

impl PostgresAdmin {
    pub fn connect(config: Config, stop: &Signal) -> Result<Self> {
        Ok(Self { session: Session::for_sql(&config.url, stop)?, config, stop: stop.clone() })
    }

    pub fn database(&mut self) -> Result<String> {
        Ok(self.session.run("SELECT current_database()")?.text(0, 0).into())
    }

    fn check_server(&mut self, settings: &Settings, catalog: &Catalog) -> Result<Vec<Finding>> {
        let (role, database) = (TableName::quote(&settings.role), TableName::quote(&settings.database));
        let (name, slot) = (self.config.slot.clone(), Slot::read(&mut self.session, &self.config)?);
        let (grant, logical) = match settings.is_rds {
            true => (format!("GRANT rds_replication TO {role};"), "set rds.logical_replication to 1"),
            false => (format!("ALTER ROLE {role} REPLICATION;"), "run: ALTER SYSTEM SET wal_level = logical;"),
        };
        let spare_slots = settings.free_slots - i64::from(slot.is_none());
        let problems = [
            (
                settings.wal_level != "logical",
                format!("wal_level is {}; {logical} and restart Postgres", settings.wal_level),
            ),
            (
                settings.is_standby && settings.version < 160_000,
                "the source is a standby, which can be read from Postgres 16 on; give the primary's url".into(),
            ),
            (
                settings.is_standby && !settings.gives_feedback,
                "without hot_standby_feedback the primary removes what the standby's slot needs; run on the standby: \
                 ALTER SYSTEM SET hot_standby_feedback = on; SELECT pg_reload_conf();"
                    .into(),
            ),
            (
                catalog.publication.version.is_none() && !catalog.publication.ours,
                "a standby cannot create the publication; give the source a `primary_url`, or name an administrator's \
                 `publication`"
                    .into(),
            ),
            (
                self.has_wrong_primary()?,
                "the source's `primary_url` is not the primary of its `url`; correct it".into(),
            ),
            (!settings.may_replicate, format!("the role may not replicate; run: {grant}")),
            (
                catalog.publication.version.is_none() && !settings.may_create,
                format!(
                    "the role may not create the publication {}; run: GRANT CREATE ON DATABASE {database} TO {role}; \
                     or name an administrator's `publication`",
                    self.config.publication
                ),
            ),
            (
                spare_slots < 0,
                "no replication slot is free; raise max_replication_slots by 2 and restart Postgres".into(),
            ),
            (
                slot.is_some_and(|slot| !slot.suits),
                format!(
                    "the replication slot {name} belongs to another database or program; give the source another `slot`"
                ),
            ),
        ];
        let warnings = [
            (spare_slots == 0, "copying a table again takes a spare replication slot; raise max_replication_slots"),
            (
                settings.unlimited_wal,
                "max_slot_wal_keep_size is unlimited, so a stopped pipeline can fill the source's disk; run, with a \
                 size that the disk can spare: ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; \
                 SELECT pg_reload_conf();",
            ),
        ];
        let mut findings: Vec<_> =
            problems.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| Finding::problem(text)).collect();
        if findings.is_empty() {
            let refused = Session::for_replication(&self.config.url, &self.stop).err();
            // The server may just be going down, which is for the caller to wait out.
            if refused.is_some() {
                self.session.run("SELECT")?;
            }
            findings.extend(refused.map(|error| Finding::problem(error.within("a replication connection fails"))));
        }
        findings.extend(warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| Finding::warning(text)));
        Ok(findings)
    }

    fn has_wrong_primary(&mut self) -> Result<bool> {
        let Some(mut primary) = server::primary(&mut self.session, &self.config)? else { return Ok(false) };
        let identity = "SELECT system_identifier || current_database() FROM pg_control_system()";
        let is_related = primary.run(identity)?.text(0, 0) == self.session.run(identity)?.text(0, 0);
        Ok(!is_related || server::is_standby(&mut primary)?)
    }

    /// A table that has been dropped or renamed since the pipeline began is no mistake in its file.
    fn check_names(&self, catalog: &Catalog, roster: &Roster) -> Vec<Finding> {
        let former: Vec<_> = roster.known_names().map(TableName::to_string).collect();
        let known: Vec<_> = catalog.candidates.values().map(TableName::to_string).chain(former.clone()).collect();
        let mut problems = Vec::new();
        for pattern in self.config.tables.unmatched(&known) {
            problems.push(format!("no table matches {pattern} in the source's `tables`{}", nearest(pattern, &known)));
        }
        // A mistyped exclusion would let the table through.
        for name in self.config.exclude.unmatched(&known).filter(|pattern| !pattern.contains(['*', '?'])) {
            problems.push(format!("no table matches {name} in the source's `exclude`{}", nearest(name, &known)));
        }
        if problems.is_empty() && catalog.families.is_empty() && former.is_empty() {
            problems.push("the source's `tables` and `exclude` leave no table to capture".into());
        }
        for (table, overrides) in &self.config.overrides {
            let Some(family) = catalog.families.iter().find(|family| family.root.name.to_string() == *table) else {
                let problem = format!(
                    "[tables.{table:?}] has `key` or `types`, but is not a captured table{}",
                    nearest(table, &known)
                );
                problems.extend((!former.contains(table)).then_some(problem));
                continue;
            };
            let known: Vec<_> = family.root.columns.iter().map(|column| &column.name).collect();
            problems.extend(obstacles::of_given_key(family, &catalog.publication));
            for column in overrides.as_text.iter().filter(|column| !known.contains(column)) {
                problems.push(format!(
                    "`types` names {column}, which is not a column of {table}{}",
                    nearest(column, &known)
                ));
            }
        }
        problems.into_iter().map(Finding::problem).collect()
    }

    fn owned(&mut self) -> Result<(bool, bool)> {
        // The server takes a moment to notice that a pipeline has just stopped.
        let mut attempts = 0..20;
        let slot = loop {
            let slot = Slot::read(&mut self.session, &self.config)?.filter(|slot| slot.suits);
            match slot.as_ref().is_some_and(|slot| slot.active) || self.is_capturing()? {
                true if attempts.next().is_some() => self.stop.sleep(Signal::TICK)?,
                true => return Err(fatal!("the slot {} is in use; stop the pipeline first", self.config.slot)),
                false => break slot,
            }
        };
        let publication = crate::publication::Publication::read(&mut self.session, &self.config)?;
        Ok((slot.is_some(), publication.ours && publication.version.is_some()))
    }
}

impl Admin for PostgresAdmin {
    fn check(&mut self, state: &State) -> Result<Report> {
        let settings: Settings = self.session.select(SETTINGS)?.remove(0);
        if settings.version < 140_000 {
            return Err(fatal!("the source is Postgres {}; Tailrace needs 14 or later", settings.version / 10_000));
        }
        let roster = Roster::load(state)?;
        let catalog =
            Catalog::read(&mut self.session, &self.config, |oid, name| roster.takes(&self.config, oid, name))?;
        let mut findings = self.check_server(&settings, &catalog)?;
        findings.extend(self.check_names(&catalog, &roster));
        findings.extend(
            obstacles::of_publication(&catalog.publication, &catalog.families).into_iter().map(Finding::problem),
        );
        let has_begun = catalog.publication.version.is_some() && Slot::read(&mut self.session, &self.config)?.is_some();
        let mut report = Report { findings, has_begun, ..Report::default() };
        for family in &catalog.families {
            for obstacle in obstacles::of_table(family, &catalog) {
                report.obstacles.push((family.root.name.clone(), obstacle.message));
                report.fixes.extend(obstacle.fix);
            }
            let name = &family.root.name;
            for column in family.root.columns.iter().filter(|column| !catalog.publication.carries(column)) {
                report.findings.push(Finding::warning(format!(
                    "the generated column {} of {name} is not in the log, so the target will not have it; Postgres 18 \
                     can publish stored ones",
                    column.name
                )));
            }
            if family.leaves.iter().any(|leaf| leaf.has_toast && leaf.replica_identity != 'f') {
                report.partial_updates.push(name.clone());
            }
            report.tables.push(Shape::of(family, &catalog).table(0));
        }
        Ok(report)
    }

    fn audit(&mut self, state: &State, is_wanted: &dyn Fn(&TableName) -> bool) -> Result<Box<dyn Audit>> {
        Ok(Box::new(PostgresAudit::begin(&self.config, state, is_wanted, &self.stop)?))
    }

    fn is_outdated_in(&self, state: &State) -> Result<bool> {
        Ok(Roster::load(state)?.is_for_other(&self.config))
    }

    /// Runs it on the primary.
    fn fix(&mut self, sql: &str) -> Result<()> {
        server::primary(&mut self.session, &self.config)?.as_mut().unwrap_or(&mut self.session).run(sql).map(drop)
    }

    fn is_capturing(&mut self) -> Result<bool> {
        let is_free = format!("SELECT pg_try_advisory_xact_lock({})", self.config.presence_lock());
        Ok(self.session.run(&is_free)?.text(0, 0) == "f")
    }

    fn possessions(&mut self) -> Result<Vec<String>> {
        let (slot, publication) = self.owned()?;
        let slot = slot.then(|| format!("replication slot {}", self.config.slot));
        Ok(slot.into_iter().chain(publication.then(|| format!("publication {}", self.config.publication))).collect())
    }

    fn remove(&mut self) -> Result<()> {
        let (slot, publication) = self.owned()?;
        if slot {
            Slot::remove(&mut self.session, &self.config)?;
        }
        if publication {
            self.fix(&format!("DROP PUBLICATION {}", TableName::quote(&self.config.publication)))?;
        }
        Ok(())
    }
}
