//! The log's tree against the recursive definitions in RFC 6962, section 2.1.

use sha2::{Digest, Sha256};
use sumac_protocol::{
    encoding::{Bytes, Hash},
    log::{Frontier, inclusion_path, leaf_hash, root, root_from_path},
};

fn leaves(count: u8) -> Vec<Hash> {
    (0..count).map(|i| leaf_hash(&[i])).collect()
}

fn halves(leaves: &[Hash]) -> (&[Hash], &[Hash]) {
    leaves.split_at(leaves.len().next_power_of_two() / 2)
}

fn naive_root(leaves: &[Hash]) -> Hash {
    if let [leaf] = leaves {
        return *leaf;
    }
    let (left, right) = halves(leaves);
    Bytes(Sha256::digest([&[1][..], &naive_root(left).0, &naive_root(right).0].concat()).into())
}

fn naive_path(leaves: &[Hash], index: usize) -> Vec<Hash> {
    match halves(leaves) {
        ([], _) => Vec::new(),
        (left, right) if index < left.len() => {
            [naive_path(left, index), vec![naive_root(right)]].concat()
        }
        (left, right) => [naive_path(right, index - left.len()), vec![naive_root(left)]].concat(),
    }
}

#[test]
fn roots_are_those_known_from_certificate_transparency() {
    let data = "/00/10/2021/3031/40414243/5051525354555657/606162636465666768696a6b6c6d6e6f";
    let leaves: Vec<_> = data.split('/').map(|hex| leaf_hash(&hex::decode(hex).unwrap())).collect();
    let known = [
        (0, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
        (1, "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d"),
        (3, "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77"),
        (8, "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328"),
    ];
    for (size, expected) in known {
        assert_eq!(root(&leaves[..size]).to_string(), expected);
    }
}

#[test]
fn a_growing_tree_has_the_naive_root_and_foresees_each_path() {
    let (leaves, mut frontier) = (leaves(70), Frontier::default());
    for (index, leaf) in leaves.iter().enumerate() {
        assert_eq!(frontier.next_path(), naive_path(&leaves[..=index], index));
        frontier.push(*leaf);
        assert_eq!(frontier.root(), naive_root(&leaves[..=index]));
        assert_eq!(frontier.size(), index as u64 + 1);
    }
}

#[test]
fn each_path_is_the_naive_one_and_reaches_the_root_from_its_own_place_only() {
    for size in 1..=33 {
        let leaves = leaves(size);
        let expected = Some(naive_root(&leaves));
        for (index, &leaf) in leaves.iter().enumerate() {
            let path = inclusion_path(&leaves, index);
            assert_eq!(path, naive_path(&leaves, index));
            for place in 0..=u64::from(size) {
                let reached = root_from_path(leaf, place, size.into(), &path);
                assert_eq!(reached == expected, place == index as u64, "{index} of {size}");
            }
        }
    }
}

#[test]
fn a_path_of_the_wrong_length_or_from_outside_the_tree_leads_nowhere() {
    let hashes = leaves(65);
    let reach = |index, size, length| root_from_path(hashes[0], index, size, &hashes[..length]);
    assert!(reach(2, 7, 3).is_some() && reach(0, u64::MAX, 64).is_some());
    for (index, size, length) in
        [(2, 7, 2), (2, 7, 4), (7, 7, 2), (0, 0, 0), (0, 1, 1), (u64::MAX, u64::MAX, 63)]
    {
        assert_eq!(reach(index, size, length), None, "{index} of {size}, {length} siblings");
    }
}
