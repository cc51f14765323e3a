(* If the [change] terms balance, then the new tree's leaves are the old tree's, with each slot's old leaf
   replaced by its new one. Where a leaf stands does not matter to the argument, so the model leaves out
   the terms' levels and indices. See docs/protocol-2.md#why-it-is-sound, step 3. *)
Require Import List Permutation.
From Sumac Require Import Chain.
Import ListNotations.

(* A hash is ideal if it determines the leaves below it. Poseidon is assumed to be so on all the inputs
   that anyone ever finds. Run.v builds an instance, which shows that these laws are consistent. *)
Class IdealHash := {
  hash : Type;
  zero : hash;
  leaf_hash : leaf -> hash;
  node_hash : list hash -> hash;
  leaves : hash -> list leaf;
  leaves_of_zero : leaves zero = [];
  leaves_of_leaf : forall l, leaves (leaf_hash l) = [l];
  leaves_of_node : forall children, leaves (node_hash children) = flat_map leaves children;
}.

Inductive side := Old | New.

Definition pick {A} (s : side) (pair : A * A) : A := match s with Old => fst pair | New => snd pair end.

(* An active slot of the leaf circuit, with its old leaf and its new one. *)
Record leaf_slot := { versions : option leaf * option leaf; drop : bool }.

Definition leaf_of (s : side) (slot : leaf_slot) : list leaf :=
  match pick s (versions slot) with Some l => [l] | None => [] end.

Section Tree.
  Context `{IdealHash}.

  (* A [change] term: the old hash and the new one. *)
  Definition change : Type := hash * hash.

  Record child := { hashes : change; changed : bool }.

  (* An active slot of the node circuit. *)
  Record node_slot := { children : list child }.

  Definition keeps_its_hash (c : child) : Prop := changed c = false -> fst (hashes c) = snd (hashes c).

  Definition node_change (slot : node_slot) : change :=
    let of s := node_hash (map (fun c => pick s (hashes c)) (children slot)) in (of Old, of New).

  Definition child_changes (slot : node_slot) : list change := map hashes (filter changed (children slot)).

  Definition leaf_change (slot : leaf_slot) : change :=
    let of s := match pick s (versions slot) with Some l => leaf_hash l | None => zero end in
    (of Old, of New).

  (* The rule of the node circuit holds, and the [change] terms balance. *)
  Definition updates (roots : change) (nodes : list node_slot) (slots : list leaf_slot) : Prop :=
    Forall (fun slot => Forall keeps_its_hash (children slot)) nodes /\
    Permutation (roots :: flat_map child_changes nodes) (map node_change nodes ++ map leaf_change slots).

  Definition below (s : side) : list change -> list leaf := flat_map (fun c => leaves (pick s c)).

  Definition untouched (slot : node_slot) : list leaf :=
    flat_map (fun c => if changed c then [] else leaves (fst (hashes c))) (children slot).

  Lemma below_app s a b : below s (a ++ b) = below s a ++ below s b.
  Proof. apply flat_map_app. Qed.

  Lemma below_a_node s slot :
    Forall keeps_its_hash (children slot) ->
    Permutation (leaves (pick s (node_change slot))) (below s (child_changes slot) ++ untouched slot).
  Proof.
    replace (pick s (node_change slot))
      with (node_hash (map (fun c => pick s (hashes c)) (children slot))) by now destruct s.
    rewrite leaves_of_node. unfold child_changes, untouched.
    induction 1 as [|c later Keeps _ Rest]; simpl; [constructor|].
    rewrite Rest. unfold keeps_its_hash in Keeps. destruct (changed c); simpl.
    - now rewrite app_assoc.
    - destruct s; simpl; rewrite <- ?Keeps by reflexivity; apply Permutation_app_swap_app.
  Qed.

  Lemma below_nodes s nodes :
    Forall (fun slot => Forall keeps_its_hash (children slot)) nodes ->
    Permutation (below s (map node_change nodes))
                (below s (flat_map child_changes nodes) ++ flat_map untouched nodes).
  Proof.
    induction 1 as [|slot later Kept _ Rest]; [constructor|]. cbn [map flat_map].
    change (below s (?c :: ?cs)) with (leaves (pick s c) ++ below s cs).
    rewrite Rest, below_a_node, below_app, <- !app_assoc by assumption.
    apply Permutation_app_head, Permutation_app_swap_app.
  Qed.

  Lemma below_leaves s slots : below s (map leaf_change slots) = flat_map (leaf_of s) slots.
  Proof.
    induction slots as [|[[[old|] [new|]] d] later Rest]; [reflexivity|..];
      destruct s; cbn; fold (below Old) (below New); rewrite ?leaves_of_leaf, ?leaves_of_zero;
      now rewrite <- Rest.
  Qed.

  (* On either side, the tree's leaves are those of the slots and the same untouched ones. *)
  Theorem leaves_of_an_update roots nodes slots s :
    updates roots nodes slots ->
    Permutation (leaves (pick s roots)) (flat_map (leaf_of s) slots ++ flat_map untouched nodes).
  Proof.
    intros [Kept Balanced].
    assert (Same : Permutation (leaves (pick s roots) ++ below s (flat_map child_changes nodes))
                               (below s (map node_change nodes ++ map leaf_change slots)))
      by (unfold below; now rewrite <- Balanced).
    rewrite below_app, below_nodes, below_leaves, <- app_assoc, Permutation_app_comm in Same by assumption.
    apply Permutation_app_inv_l in Same. now rewrite Permutation_app_comm.
  Qed.

  (* A Merkle path leads from this hash down to the leaf [l]. *)
  Inductive path_to (l : leaf) : hash -> Prop :=
  | at_the_leaf : path_to l (leaf_hash l)
  | through_a_node h children : path_to l h -> In h children -> path_to l (node_hash children).

  Lemma path_finds_a_leaf l root : path_to l root -> In l (leaves root).
  Proof.
    induction 1; [rewrite leaves_of_leaf; now left | rewrite leaves_of_node; apply in_flat_map; eauto].
  Qed.
End Tree.
