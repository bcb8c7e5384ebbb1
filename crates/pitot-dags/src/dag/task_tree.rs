//! The tree of a DAG's tasks and groups, and how names resolve in it.

use std::collections::HashMap;
use std::ops::Range;

use pitot_model::Name;
use pitot_model::definition::Task;
use serde_json::{Value, json};

use super::dependencies::Dependencies;
use crate::limits;
use crate::read::{Field, Fields};
use crate::report::{Diagnostic, quote};
use crate::schema::{Definitions, Key, Keys, Shape, Type, any_mapping, merged};
use crate::task::{self, DEFAULT_ARGS, Settings, TASK};

/// The type of `tasks`, in a DAG or in a group.
pub const TASKS: Type = Type::Custom(tasks_schema);
const GROUP: Shape = Shape::new(
    "group",
    &[Keys::List(&[
        Key::new("tasks", TASKS, "The group's tasks and groups. Their ids become `group.task`."),
        Key::new("after", Type::Texts, "The tasks or groups upstream of its first tasks."),
        Key::new("default_args", Type::Mapping(&DEFAULT_ARGS), "Task keys for every task in the group."),
        Key::new("description", Type::Text, "What the group is for."),
    ])],
);

fn tasks_schema(definitions: &mut Definitions) -> Value {
    definitions.define("tasks", |definitions| {
        let group = definitions.schema_of(Type::Mapping(&GROUP));
        let task = definitions.schema_of(Type::Mapping(&TASK));
        let member = json!({"if": {"type": "object", "required": ["tasks"]}, "then": group, "else": task});
        merged(any_mapping(), json!({"type": ["object", "string"], "minProperties": 1, "additionalProperties": member}))
    })
}

/// A task or a group.
pub struct Entry<'a> {
    pub id: Name,
    pub field: Field<'a>,
    pub parent: Option<usize>,
    pub is_group: bool,
    /// The entry's own index and, for a group, the indexes of all that it holds.
    pub span: Range<usize>,
    /// The index in `TaskTree::settings` of the settings that the entry inherits.
    settings: usize,
}

#[derive(Default)]
pub struct TaskTree<'a> {
    /// The tasks and groups in file order, so that a group's members follow it.
    pub entries: Vec<Entry<'a>>,
    by_id: HashMap<Name, usize>,
    settings: Vec<Settings>,
    task_count: usize,
}

pub fn read_tasks(dag: &Fields, settings: Settings) -> Option<Vec<Task>> {
    let mut tree = TaskTree { settings: vec![settings], ..TaskTree::default() };
    tree.add_members(dag, None, 0)?;
    let dependencies = Dependencies::new(&tree)?;
    let mut tasks: Vec<Option<Task>> = (0..tree.entries.len()).map(|index| tree.task(index, &dependencies)).collect();

    let order = dependencies.order()?;
    let mut places = vec![0; tasks.len()];
    for (&index, place) in order.iter().zip(0..) {
        places[index] = place;
    }
    let placed = order.iter().map(|&index| {
        let mut upstream: Vec<u32> = dependencies.upstream(index).map(|other| places[other]).collect();
        upstream.sort_unstable();
        Some(Task { upstream, ..tasks[index].take()? })
    });
    placed.collect()
}

impl<'a> TaskTree<'a> {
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

    fn add(&mut self, mut field: Field<'a>, parent: Option<usize>, settings: usize) -> Option<()> {
        field.key = field.key.trim();
        let index = self.entries.len();
        let id = Name::from(self.full_id(parent, field.key));
        field.check_key_id(&id);
        field.reader.report.count_size(id.len(), field.key_at)?;
        if let Some(other) = self.by_id.insert(id.clone(), index) {
            let line = self.entries[other].field.key_at.line;
            field.key_error(
                Diagnostic::new(format!("the id {} is also used on line {line}", quote(&id))).help("rename one"),
            );
        }
        let is_group = field.peek("tasks").is_some();
        self.entries.push(Entry { id, field, parent, is_group, span: index..index + 1, settings });
        if is_group {
            return self.add_group(index, field.titled_mapping("a group", &GROUP));
        }
        self.task_count += 1;
        if self.task_count > limits::TASKS {
            let message = format!("the DAG has more than {} tasks", limits::TASKS);
            return field.fail(Diagnostic::new(message).help("split it, or map one task with `expand`"));
        }
        Some(())
    }

    fn add_group(&mut self, index: usize, group: Fields<'a>) -> Option<()> {
        group.optional("description", task::description);
        let mut settings = self.entries[index].settings;
        if let Some(defaults) = group.get("default_args") {
            self.settings[settings].count_size(defaults)?;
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

    /// Returns the groups around an entry, innermost first.
    pub fn groups_around(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.entries[index].parent, |&group| self.entries[group].parent)
    }

    /// Returns the entry that `name` means to the entry `from`: a sibling, or else the nearest match outwards.
    pub fn resolve(&self, from: usize, name: Field) -> Option<usize> {
        let text = name.trimmed_text()?;
        let scopes = self.groups_around(from).map(Some).chain([None]);
        let matches = scopes.filter_map(|scope| self.by_id.get(self.full_id(scope, &text).as_str()).copied());
        // An entry cannot mean itself or a group around it, so such a match is taken only to be reported.
        matches
            .min_by_key(|&found| self.entries[found].span.contains(&from))
            .or_else(|| name.fail(self.unknown(from, &text)))
    }

    fn unknown(&self, from: usize, name: &str) -> Diagnostic {
        let referrer = &self.entries[from];
        let diagnostic = Diagnostic::new(format!("there is no task or group {}", quote(name)));
        if name.contains(',') {
            return diagnostic.help("write several as a list: `[a, b]`");
        }
        let others = || self.entries.iter().filter(|entry| entry.id != referrer.id);
        let speller = &referrer.field.reader.speller;
        let nearest = speller.nearest(name, others().flat_map(|entry| [entry.field.key, &entry.id]));
        let meant =
            nearest.and_then(|nearest| others().find(|entry| entry.field.key == nearest || &*entry.id == nearest));
        diagnostic.suggest(meant.map(|entry| if entry.parent == referrer.parent { entry.field.key } else { &entry.id }))
    }

    fn task(&self, index: usize, dependencies: &Dependencies) -> Option<Task> {
        let entry = Some(&self.entries[index]).filter(|entry| !entry.is_group)?;
        let branch_target = |name: Field| {
            let target = &self.entries[self.resolve(index, name)?];
            if !dependencies.leads_into(index, &target.span) {
                let message = format!("the branch target {} does not come directly after this task", quote(&target.id));
                return name.fail(Diagnostic::new(message).help(format!("give it `after: {}`", entry.id)));
            }
            Some(target.id.clone())
        };
        let task = task::read(entry.field, &self.settings[entry.settings], &branch_target)?;
        Some(Task { id: entry.id.clone(), group: entry.parent.map(|group| self.entries[group].id.clone()), ..task })
    }
}
