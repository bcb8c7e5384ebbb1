//! Notes what a task's templates give while the task runs. Rendering them again would not show what ran, since a
//! template may read a variable, the clock or a random number.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pitot_model::JsonMap;
use pitot_model::record::TaskContext;

use crate::scope::plain;
use crate::settings::{Place, expand_settings_of, settings_of};

/// Nothing more is noted once a transcript holds this many bytes.
const MOST_BYTES: usize = 8 * 1024 * 1024;
/// About what a note takes in memory beside its texts.
const NOTE_OVERHEAD: usize = 256;

/// The ways of rendering that give different texts for one template.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Text,
    Url,
    Script,
}

/// What a [`crate::Scope`] has rendered. Secrets are not masked in it.
pub struct Transcript {
    notes: Mutex<Notes>,
    on_change: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct Notes {
    /// What each template has given, in order. A template may stand in several settings.
    texts: HashMap<(Form, String), Vec<String>>,
    /// The environment variables through which a script gets outside text.
    script_data: Vec<(String, String)>,
    bytes: usize,
}

impl Transcript {
    /// Makes an empty transcript, which calls `on_change` after each note.
    pub fn new(on_change: impl Fn() + Send + Sync + 'static) -> Self {
        Self { notes: Mutex::default(), on_change: Box::new(on_change) }
    }

    pub(crate) fn note(&self, form: Form, source: &str, text: String) {
        let mut notes = self.lock();
        if notes.bytes < MOST_BYTES {
            notes.bytes += source.len() + text.len() + NOTE_OVERHEAD;
            notes.texts.entry((form, source.to_owned())).or_default().push(text);
            (self.on_change)();
        }
    }

    pub(crate) fn note_script_data(&self, data: Vec<(String, String)>) {
        self.lock().script_data = data;
    }

    /// Returns the instance's settings by dotted name. One whose template has not been rendered is left out.
    pub fn fields(&self, context: &TaskContext) -> JsonMap {
        let task = context.task();
        let settings = if context.instance.is_mapping(task) { expand_settings_of(task) } else { settings_of(task) };
        let notes = self.lock();
        let mut unused = HashMap::<_, _>::from_iter(notes.texts.iter().map(|(key, texts)| (key, texts.iter())));
        let mut fields = JsonMap::new();
        for setting in settings {
            let form = match setting.place {
                Place::Text | Place::Outlet => Form::Text,
                Place::Url => Form::Url,
                Place::Script(_) => Form::Script,
            };
            // Some settings that are named `url` are rendered as text, such as an object's.
            let mut noted_as = |form: Form| unused.get_mut(&(form, setting.template.0.clone()))?.next().cloned();
            if let Some(text) = plain(&setting.template).or_else(|| noted_as(form).or_else(|| noted_as(Form::Text))) {
                fields.insert(setting.name, text.into());
            }
            if form == Form::Script {
                fields
                    .extend(notes.script_data.iter().map(|(name, text)| (format!("env.{name}"), text.clone().into())));
            }
        }
        fields
    }

    fn lock(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
