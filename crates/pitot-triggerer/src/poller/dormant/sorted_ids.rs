//! A sorted list of numbers whose order only the caller knows. It takes a few bytes for each.

pub type Id = u32;

const IDS_PER_PAGE: usize = 512;

/// Each method finds its place through `is_before`, which must hold for exactly the ids ahead of that place.
#[derive(Default)]
pub struct SortedIds {
    /// No page is empty.
    pages: Vec<Vec<Id>>,
}

impl SortedIds {
    /// Returns a page and a position in it. Only in the last page can that position be the end.
    fn place(&self, is_before: impl Fn(Id) -> bool) -> (usize, usize) {
        let all_but_last = &self.pages[..self.pages.len().saturating_sub(1)];
        let page = all_but_last.partition_point(|ids| ids.last().is_some_and(|&id| is_before(id)));
        (page, self.pages.get(page).map_or(0, |ids| ids.partition_point(|&id| is_before(id))))
    }

    pub fn insert(&mut self, id: Id, is_before: impl Fn(Id) -> bool) {
        let (page, at) = self.place(is_before);
        let Some(ids) = self.pages.get_mut(page) else { return self.pages.push(vec![id]) };
        ids.insert(at, id);
        if ids.len() == IDS_PER_PAGE {
            let upper_half = ids.split_off(IDS_PER_PAGE / 2);
            ids.shrink_to_fit();
            self.pages.insert(page + 1, upper_half);
        }
    }

    /// Removes the id at the place, which must hold one.
    pub fn remove(&mut self, is_before: impl Fn(Id) -> bool) {
        let (page, at) = self.place(is_before);
        self.pages[page].remove(at);
        if self.pages[page].is_empty() {
            self.pages.remove(page);
        }
    }

    /// Returns the ids from the place on.
    pub fn starting_at(&self, is_before: impl Fn(Id) -> bool) -> impl Iterator<Item = Id> {
        let (page, at) = self.place(is_before);
        self.pages[page..].iter().flatten().skip(at).copied()
    }

    pub fn last(&self) -> Option<Id> {
        self.pages.last()?.last().copied()
    }
}
