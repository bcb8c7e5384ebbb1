//! The tree of a DAG's tasks and groups, and how names resolve in it.

use std::collections::HashMap;
use std::ops::Range;

use pitot_model::Name;
use pitot_model::definition::Task;

use super::links::Links;
use crate::limits;
use crate::read::{Field, Fields, Shape};
use crate::report::{Diagnostic, quote};
use crate::task::{self, Settings};

const GROUP: Shape = &[&["tasks", "after", "default_args", "description"]];

/// A task or a group.
pub struct Entry<'a> {
    pub id: Name,
    pub field: Field<'a>,
    pub parent: Option<usize>,
    pub is_group: bool,
    /// Its own index and those of all that it holds.
    pub span: Range<usize>,
    /// Indexes the settings that it inherits.
    settings: usize,
}

#[derive(Default)]
pub struct Outline<'a> {
    /// In file order, so that a group's members follow it.
    pub entries: Vec<Entry<'a>>,
    by_id: HashMap<Name, usize>,
    settings: Vec<Settings>,
    task_count: usize,
}

pub fn read_tasks(dag: &Fields, settings: Settings) -> Option<Vec<Task>> {
    let mut outline = Outline { settings: vec![settings], ..Outline::default() };
    outline.add_members(dag, None, 0)?;
    let links = Links::new(&outline)?;
    let mut tasks: Vec<Option<Task>> = (0..outline.entries.len()).map(|index| outline.task(index, &links)).collect();

    let order = links.order()?;
    let mut places = vec![0; tasks.len()];
    order.iter().zip(0..).for_each(|(&index, place)| places[index] = place);
    let placed = order.iter().map(|&index| {
        let mut upstream: Vec<u32> = links.upstream(index).map(|other| places[other]).collect();
        upstream.sort_unstable();
        Some(Task { upstream, ..tasks[index].take()? })
    });
    placed.collect()
}

impl<'a> Outline<'a> {
    /// Adds the `tasks` of a DAG or group. `None` means that there are too many to go on.
    fn add_members(&mut self, owner: &Fields<'a>, parent: Option<usize>, settings: usize) -> Option<()> {
        let what = if parent.is_some() { "group" } else { "DAG" };
        let no_tasks = || Diagnostic::new(format!("the {what} has no tasks")).help("add some under `tasks`, by id");
        let Some(tasks) = owner.get("tasks") else {
            owner.lacks(&["tasks"], no_tasks);
            return Some(());
        };
        if tasks.is_list() {
            tasks.error(
                tasks.mismatch("a mapping").help("write each task's id as a key, as in `load: {bash: ./load.sh}`"),
            );
        } else if !tasks.is_mapping() {
            tasks.expected::<()>("a mapping");
        } else if tasks.node.entries().is_empty() {
            tasks.error(no_tasks());
        }
        tasks.entries().try_for_each(|field| self.add(field, parent, settings))
    }

    fn add(&mut self, field: Field<'a>, parent: Option<usize>, settings: usize) -> Option<()> {
        let index = self.entries.len();
        let id = Name::from(self.full_id(parent, field.key));
        field.check_key_id(&id);
        field.reader.report.spend(id.len(), field.key_at)?;
        if let Some(other) = self.by_id.insert(id.clone(), index) {
            let line = self.entries[other].field.key_at.line;
            field.key_error(
                Diagnostic::new(format!("the id {} is also used on line {line}", quote(&id))).help("rename one"),
            );
        }
        let is_group = field.peek("tasks").is_some();
        self.entries.push(Entry { id, field, parent, is_group, span: index..index + 1, settings });
        if is_group {
            return self.add_group(index, field.titled_mapping("a group", GROUP));
        }
        self.task_count += 1;
        if self.task_count > limits::TASKS {
            let message = format!("the DAG has more than {} tasks", limits::TASKS);
            return field.fail(Diagnostic::new(message).help("split it, or map one task with `expand`"));
        }
        Some(())
    }

    fn add_group(&mut self, index: usize, group: Fields<'a>) -> Option<()> {
        group.optional("description", task::prose);
        let mut settings = self.entries[index].settings;
        if let Some(defaults) = group.get("default_args") {
            self.settings[settings].spend(defaults)?;
            self.settings.push(self.settings[settings].clone().with_defaults(Some(defaults)));
            settings = self.settings.len() - 1;
        }
        self.add_members(&group, Some(index), settings)?;
        self.entries[index].span.end = self.entries.len();
        Some(())
    }

    fn full_id(&self, group: Option<usize>, name: &str) -> String {
        group.map_or_else(|| name.to_owned(), |group| format!("{}.{name}", self.entries[group].id))
    }

    /// The groups around an entry, innermost first.
    pub fn groups_around(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.entries[index].parent, |&group| self.entries[group].parent)
    }

    /// What `name` means to the entry `from`: a sibling, else the nearest match outwards.
    pub fn resolve(&self, from: usize, name: Field) -> Option<usize> {
        let text = name.text()?;
        let scopes = self.groups_around(from).map(Some).chain([None]);
        let matches = scopes.filter_map(|scope| self.by_id.get(self.full_id(scope, &text).as_str()).copied());
        // An entry cannot mean itself or a group around it, so such a match is taken only to be reported.
        matches
            .min_by_key(|&found| self.entries[found].span.contains(&from))
            .or_else(|| name.fail(self.unknown(from, &text)))
    }

    fn unknown(&self, from: usize, name: &str) -> Diagnostic {
        let asker = &self.entries[from];
        let fault = Diagnostic::new(format!("there is no task or group {}", quote(name)));
        if name.contains(',') {
            return fault.help("write several as a list: `[a, b]`");
        }
        let others = || self.entries.iter().filter(|entry| entry.id != asker.id);
        let speller = &asker.field.reader.speller;
        let nearest = speller.nearest(name, others().flat_map(|entry| [entry.field.key, &entry.id]));
        let meant =
            nearest.and_then(|nearest| others().find(|entry| entry.field.key == nearest || &*entry.id == nearest));
        fault.meant(meant.map(|entry| if entry.parent == asker.parent { entry.field.key } else { &entry.id }))
    }

    fn task(&self, index: usize, links: &Links) -> Option<Task> {
        let entry = Some(&self.entries[index]).filter(|entry| !entry.is_group)?;
        let branch_target = |name: Field| {
            let target = &self.entries[self.resolve(index, name)?];
            if !links.leads_into(index, &target.span) {
                let message = format!("the branch target {} does not come directly after this task", quote(&target.id));
                return name.fail(Diagnostic::new(message).help(format!("give it `after: {}`", entry.id)));
            }
            Some(target.id.clone())
        };
        let task = task::read(entry.field, &self.settings[entry.settings], &branch_target)?;
        Some(Task { id: entry.id.clone(), group: entry.parent.map(|group| self.entries[group].id.clone()), ..task })
    }
}
