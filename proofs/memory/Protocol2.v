(* Protocol 2's memory argument, from balanced multisets on. See docs/proofs.md. *)
Require Import List ZArith Lia Permutation.
From Sumac Require Import Records Chain Tree.
Import ListNotations.
Open Scope Z_scope.

Definition drops_a_blank (slot : leaf_slot) : Prop :=
  drop slot = true -> map (fun l => value (content l)) (leaf_of Old slot) = [0].

Definition carried (slot : leaf_slot) : list leaf := if drop slot then [] else leaf_of Old slot.

Definition dropped (slot : leaf_slot) : list leaf := if drop slot then leaf_of Old slot else [].

(* The rules of the leaf circuit hold, and the [bound] terms and the [record] terms balance. *)
Definition replaces (accesses : list access) (slots : list leaf_slot) : Prop :=
  let old := flat_map (leaf_of Old) slots in
  let new := flat_map (leaf_of New) slots in
  Forall drops_a_blank slots /\ Forall in_range new /\
  Permutation (map start new ++ map next old) (map next new ++ map start old) /\
  balanced (map content (flat_map carried slots)) accesses (map content new).

Lemma dropped_or_carried slots :
  Permutation (flat_map (leaf_of Old) slots) (flat_map dropped slots ++ flat_map carried slots).
Proof.
  induction slots as [|slot later Rest]; simpl; [constructor|]. rewrite Rest.
  unfold dropped at 2, carried at 2. destruct (drop slot); simpl.
  - now rewrite app_assoc.
  - apply Permutation_app_swap_app.
Qed.

Lemma dropped_are_blank slots :
  Forall drops_a_blank slots -> Forall (fun r => value r = 0) (map content (flat_map dropped slots)).
Proof.
  rewrite Forall_map, Forall_flat_map. apply Forall_impl. unfold drops_a_blank, dropped.
  intros slot Blank. destruct (drop slot); [|constructor].
  apply (Forall_map (fun l => value (content l)) (fun v => v = 0)). rewrite Blank; auto.
Qed.

Definition invariant (history : list access) (leaves : list leaf) : Prop :=
  chain leaves /\ reaches history (map content leaves).

Lemma invariant_permuted history a b : Permutation a b -> invariant history a -> invariant history b.
Proof. intros Same []. split; eauto using chain_permuted, reaches_permuted, Permutation_map. Qed.

Lemma first_invariant : invariant [] [first_leaf].
Proof.
  split; [apply first_chain|]. split; [apply reaches_nothing|].
  split; [apply chain_unique, first_chain|]. intro k. cbn [map under filter]. now destruct (_ =? k).
Qed.

Lemma slots_keep_the_invariant history accesses slots rest :
  ordered accesses -> replaces accesses slots ->
  invariant history (flat_map (leaf_of Old) slots ++ rest) ->
  invariant (history ++ accesses) (flat_map (leaf_of New) slots ++ rest).
Proof.
  intros Ordered (Drops & Range & Bounds & Balanced) [Chain Reaches].
  apply (chain_replaced _ _ _ Bounds Range) in Chain. split; [assumption|].
  apply epoch_keeps_the_invariant with (map content (flat_map carried slots ++ rest));
    auto using chain_unique.
  - apply (reaches_without_blanks _ _ _ (dropped_are_blank _ Drops)). revert Reaches.
    apply reaches_permuted. now rewrite <- map_app, app_assoc, dropped_or_carried.
  - unfold balanced in *. rewrite !map_app, app_assoc, <- Balanced, <- !app_assoc.
    apply Permutation_app_head, Permutation_app_comm.
Qed.

Section Protocol.
  Context `{IdealHash}.

  (* All that an epoch's proofs claim, however it is cut into proofs. [root] is the root afterwards. *)
  Record epoch := { accesses : list access; nodes : list node_slot; slots : list leaf_slot; root : hash }.

  (* The verifier accepts these epochs, one after another, if it starts at the root [before]. *)
  Fixpoint accepted (before : hash) (epochs : list epoch) : Prop :=
    match epochs with
    | [] => True
    | e :: later =>
        ordered (accesses e) /\ updates (before, root e) (nodes e) (slots e) /\
        replaces (accesses e) (slots e) /\ accepted (root e) later
    end.

  Definition last_root (before : hash) (epochs : list epoch) : hash :=
    fold_left (fun _ e => root e) epochs before.

  Lemma epochs_keep_the_invariant epochs : forall before history,
    accepted before epochs -> invariant history (leaves before) ->
    invariant (history ++ flat_map accesses epochs) (leaves (last_root before epochs)).
  Proof.
    induction epochs as [|e later Rest]; simpl; intros before history; [now rewrite app_nil_r|].
    intros (Ordered & Updates & Replaces & Later) Invariant. rewrite app_assoc. apply (Rest _ _ Later).
    apply (invariant_permuted _ _ _ (Permutation_sym (leaves_of_an_update _ _ _ New Updates))).
    apply slots_keep_the_invariant; [assumption..|].
    exact (invariant_permuted _ _ _ (leaves_of_an_update _ _ _ Old Updates) Invariant).
  Qed.

  Theorem sound genesis epochs :
    leaves genesis = [first_leaf] -> accepted genesis epochs ->
    let history := flat_map accesses epochs in
    every_read_returns_the_last_write history /\
    forall k l, path_to l (last_root genesis epochs) -> covers k l = true ->
                shown k l = last_write k history.
  Proof.
    intros First Accepted.
    destruct (epochs_keep_the_invariant _ _ [] Accepted) as (Chain & Correct & _ & Values).
    { rewrite First. apply first_invariant. }
    split; [exact Correct|]. intros k l Path Covers. rewrite <- Values.
    auto using covering_leaf_shows, path_finds_a_leaf.
  Qed.
End Protocol.
