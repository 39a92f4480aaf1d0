//! A stable sort whose code is in the binary only once. The standard one adds 4 KB at each place that calls it.

use std::cmp::Ordering;

pub fn sort_by<T>(items: &mut Vec<T>, compare: impl Fn(&T, &T) -> Ordering) {
    let order = sorted_indexes(items.len(), &|one, two| compare(&items[one], &items[two]));

    let mut unsorted: Vec<Option<T>> = items.drain(..).map(Some).collect();
    items.extend(order.into_iter().filter_map(|index| unsorted[index].take()));
}

pub fn sort_by_key<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    sort_by(items, |one, two| key(one).cmp(&key(two)));
}

fn sorted_indexes(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indexes = Vec::from_iter(0..count);

    indexes.sort_by(|&one, &two| compare(one, two));
    indexes
}

#[cfg(test)]
mod tests {
    #[test]
    fn equal_items_keep_their_order() {
        let mut words = vec!["ccc", "b", "dd", "a", "aa"];

        super::sort_by_key(&mut words, |word| word.len());
        assert_eq!(words, ["b", "a", "dd", "aa", "ccc"]);
    }
}
