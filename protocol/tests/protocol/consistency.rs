//! Consistency proofs, against the verification algorithm of RFC 9162 and against forgeries.

use sha2::{Digest, Sha256};
use sumac_protocol::{
    encoding::{Bytes, Hash},
    log::{Frontier, consistency_proof, consistency_subtrees, is_consistent, leaf_hash, root},
};

fn leaves(count: u8) -> Vec<Hash> {
    (0..count).map(|byte| leaf_hash(&[byte])).collect()
}

/// The old root and the new, by the iterative method that witnesses use.
fn roots_by_the_rfc(old: usize, new: usize, old_root: Hash, proof: &[Hash]) -> (Hash, Hash) {
    let node = |l: Hash, r: Hash| Bytes(Sha256::digest([&[1][..], &l.0, &r.0].concat()).into());
    let mut path =
        old.is_power_of_two().then_some(old_root).into_iter().chain(proof.iter().copied());
    let shift = (old - 1).trailing_ones();
    let (mut old_index, mut new_index) = ((old - 1) >> shift, (new - 1) >> shift);
    let start = path.next().unwrap();
    let mut roots = (start, start);
    for sibling in path {
        if old_index % 2 == 1 || old_index == new_index {
            roots = (node(sibling, roots.0), node(sibling, roots.1));
            while old_index % 2 == 0 && old_index != 0 {
                (old_index, new_index) = (old_index / 2, new_index / 2);
            }
        } else {
            roots.1 = node(roots.1, sibling);
        }
        (old_index, new_index) = (old_index / 2, new_index / 2);
    }
    assert_eq!(new_index, 0);
    roots
}

#[test]
fn a_proof_holds_for_its_two_trees_and_for_nothing_near_them() {
    let (all, stranger) = (leaves(21), leaf_hash(b"another"));
    let tree = |size: usize| (size as u64, root(&all[..size]));
    for (old, new) in (1..=21).flat_map(|new| (1..=new).map(move |old| (old, new))) {
        let proof = consistency_proof(&all[..new], old);
        assert!(is_consistent(tree(old), tree(new), &proof));
        if old < new {
            assert_eq!(roots_by_the_rfc(old, new, tree(old).1, &proof), (tree(old).1, tree(new).1));
            assert!(!is_consistent(tree(new), tree(old), &proof));
            assert!(!is_consistent(tree(old), tree(new), &proof[1..]));
        }
        assert!(!is_consistent((old as u64, stranger), tree(new), &proof));
        assert!(!is_consistent(tree(old), (new as u64, stranger), &proof));
        assert!(!is_consistent(tree(old), tree(new), &[&[stranger], &proof[..]].concat()));
        for index in 0..proof.len() {
            let mut altered = proof.clone();
            altered[index] = stranger;
            assert!(!is_consistent(tree(old), tree(new), &altered));
        }
    }
}

#[test]
fn each_hash_of_a_proof_follows_from_one_frontier_and_one_leaf() {
    let (all, mut frontiers) = (leaves(37), vec![Frontier::default()]);
    for leaf in &all {
        let mut next = frontiers[frontiers.len() - 1].clone();
        next.push(*leaf);
        frontiers.push(next);
    }
    let subtree =
        |start, end: u64| frontiers[end as usize - 1].next_subtree(start, all[end as usize - 1]);
    for (old, new) in (0..=37).flat_map(|new| (0..=new).map(move |old| (old, new))) {
        let subtrees = consistency_subtrees(old as u64, new as u64);
        let proof: Option<Vec<_>> = subtrees.iter().map(|r| subtree(r.start, r.end)).collect();
        assert_eq!(proof, Some(consistency_proof(&all[..new], old)));
    }
    assert_eq!([subtree(1, 3), subtree(2, 5), subtree(9, 5)], [None; 3]);
}
