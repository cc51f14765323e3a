(* The part of the memory argument that both protocols share: if no key has two records before an epoch
   or after it, and the epoch's records balance, then each read returned the last write.
   See docs/proofs.md. *)
Require Import List ZArith Lia Permutation Sorted.
Import ListNotations.
Open Scope Z_scope.

(* One integer stands for all the fields of a value, and 0 stands for a value of zeros. *)
Record record := { key : Z; time : Z; value : Z }.

(* An access that is switched on. [found] is the time and the value that the prover says were stored. *)
Record access := { target : Z; seq : Z; found : option (Z * Z); written : Z }.

(** * What a correct service does *)

Definition returned (a : access) : Z := match found a with Some (_, v) => v | None => 0 end.

Definition overwrite (k v : Z) (a : access) : Z := if target a =? k then written a else v.

(* The value that [history] last wrote under the key [k], or 0 if it wrote none. *)
Definition last_write (k : Z) (history : list access) : Z := fold_left (overwrite k) history 0.

Definition every_read_returns_the_last_write (history : list access) : Prop :=
  forall earlier a later,
    history = earlier ++ a :: later -> returned a = last_write (target a) earlier.

(** * What the request circuit shows *)

Definition reads_the_past (a : access) : Prop :=
  match found a with Some (t, _) => t < seq a | None => True end.

(* The accesses of one request share its sequence number, and nothing says that their keys differ. *)
Definition ordered (accesses : list access) : Prop :=
  StronglySorted (fun a b => seq a <= seq b) accesses /\ Forall reads_the_past accesses.

Definition write (a : access) : record := Build_record (target a) (seq a) (written a).

Definition read (a : access) : list record :=
  match found a with Some (t, v) => [Build_record (target a) t v] | None => [] end.

Definition balanced (old : list record) (accesses : list access) (new : list record) : Prop :=
  Permutation (old ++ map write accesses) (flat_map read accesses ++ new).

(** * States *)

Definition under (k : Z) : list record -> list record := filter (fun r => key r =? k).

Definition unique (state : list record) : Prop := forall k, (length (under k state) <= 1)%nat.

Definition first_value (records : list record) : Z :=
  match records with r :: _ => value r | [] => 0 end.

(* The invariant of both protocols: the history is correct so far, and [state] holds its result. *)
Definition reaches (history : list access) (state : list record) : Prop :=
  every_read_returns_the_last_write history /\ unique state /\
  forall k, first_value (under k state) = last_write k history.

Lemma under_app k a b : under k (a ++ b) = under k a ++ under k b.
Proof. apply filter_app. Qed.

Lemma under_permuted k a b : Permutation a b -> Permutation (under k a) (under k b).
Proof.
  induction 1 as [|x|x y|]; simpl; eauto using Permutation.
  - destruct (key x =? k); auto.
  - destruct (key x =? k), (key y =? k); auto using perm_swap.
Qed.

Lemma short_permutation {A} (a b : list A) : (length a <= 1)%nat -> Permutation a b -> a = b.
Proof.
  destruct a as [|x [|]]; simpl; intros Short Same; [| |lia]; symmetry.
  - now apply Permutation_nil.
  - now apply Permutation_length_1_inv.
Qed.

Lemma reaches_permuted history a b : Permutation a b -> reaches history a -> reaches history b.
Proof.
  intros Same (Correct & Unique & Values).
  assert (Equal : forall k, under k a = under k b)
    by auto using short_permutation, under_permuted.
  repeat split; [exact Correct| |]; intro k; rewrite <- Equal; auto.
Qed.

(* A blank record reads as no record does, so either protocol may forget it. *)
Lemma reaches_without_blanks history blanks rest :
  Forall (fun r => value r = 0) blanks -> reaches history (blanks ++ rest) -> reaches history rest.
Proof.
  intros Blank (Correct & Unique & Values).
  repeat split; [exact Correct| |]; intro k;
    specialize (Unique k); specialize (Values k); rewrite under_app in *; rewrite app_length in *.
  - lia.
  - apply (incl_Forall (incl_filter (fun r => key r =? k) _)) in Blank. fold (under k blanks) in Blank.
    destruct Blank; [exact Values|]. destruct (under k rest); simpl in *; lia.
Qed.

(** * One epoch *)

Lemma few_reads k accesses :
  (length (under k (flat_map read accesses)) <= length (under k (map write accesses)))%nat.
Proof.
  induction accesses as [|a later]; simpl; [lia|]. unfold read at 1.
  destruct (found a) as [[t v]|]; simpl; destruct (target a =? k); simpl; lia.
Qed.

(* The first access to a key read the old record. Every write is too late for it to have read that, and
   if it had overlooked the old record then two would be left at the end. *)
Lemma first_read a later old new :
  ordered (a :: later) -> (length old <= 1)%nat -> (length new <= 1)%nat ->
  Permutation (old ++ write a :: under (target a) (map write later))
              (read a ++ under (target a) (flat_map read later) ++ new) ->
  read a = old.
Proof.
  intros [Sorted Past] Old New Same. apply Forall_inv in Past.
  apply StronglySorted_inv in Sorted as [_ Later]. rewrite Forall_forall in Later.
  unfold reads_the_past in Past. unfold read at 1 in Same. unfold read.
  destruct (found a) as [[t v]|].
  - symmetry in Same. apply (Permutation_in (Build_record (target a) t v)) in Same; [|now left].
    apply in_app_or in Same as [Source | [Source | Source]].
    + destruct old as [|r [|]]; simpl in *; [tauto | intuition congruence | lia].
    + injection Source. lia.
    + apply filter_In, proj1, in_map_iff in Source as (b & Source & Listed).
      apply Later in Listed. injection Source. lia.
  - apply Permutation_length in Same. rewrite !app_length in Same.
    pose proof (few_reads (target a) later). destruct old; simpl in *; [reflexivity | lia].
Qed.

Lemma under_read k a : under k (read a) = if target a =? k then read a else [].
Proof. unfold read. destruct (found a) as [[t v]|]; simpl; now destruct (target a =? k). Qed.

(* The accesses to the key [k] are correct, if that key starts with the value [v]. *)
Fixpoint correct_from (k v : Z) (accesses : list access) : Prop :=
  match accesses with
  | [] => True
  | a :: later => (target a = k -> returned a = v) /\ correct_from k (overwrite k v a) later
  end.

Lemma one_key k new accesses : (length new <= 1)%nat -> forall old,
  ordered accesses -> (length old <= 1)%nat ->
  Permutation (old ++ under k (map write accesses)) (under k (flat_map read accesses) ++ new) ->
  correct_from k (first_value old) accesses /\
  first_value new = fold_left (overwrite k) accesses (first_value old).
Proof.
  intro New. induction accesses as [|a later Rest]; intros old Ordered Old Same; simpl in *.
  - rewrite app_nil_r in Same. now rewrite (short_permutation _ _ Old Same).
  - assert (ordered later) by (destruct Ordered as [S P]; inversion S; inversion P; now split).
    rewrite under_app, under_read in Same.
    change (overwrite k ?v a) with (if target a =? k then written a else v).
    destruct (Z.eqb_spec (target a) k) as [<-|Other].
    + rewrite <- app_assoc in Same. rewrite <- (first_read a later old new) in * by assumption.
      apply Permutation_app_inv_l, (Rest [write a]) in Same as [Later Last]; auto.
      repeat split; auto. unfold returned, read. now destruct (found a) as [[t v]|].
    + apply Rest in Same; tauto.
Qed.

Lemma correct_from_app k earlier : forall v a later,
  correct_from k v (earlier ++ a :: later) -> target a = k ->
  returned a = fold_left (overwrite k) earlier v.
Proof. induction earlier; simpl; intros v b later [First Rest]; eauto. Qed.

Theorem epoch_keeps_the_invariant history old accesses new :
  reaches history old -> ordered accesses -> balanced old accesses new -> unique new ->
  reaches (history ++ accesses) new.
Proof.
  intros (Correct & Old & Values) Ordered Balanced New.
  assert (Each : forall k, correct_from k (last_write k history) accesses /\
            first_value (under k new) = fold_left (overwrite k) accesses (last_write k history)).
  { intro k. rewrite <- Values. apply one_key; auto. rewrite <- !under_app. now apply under_permuted. }
  repeat split; [|exact New|intro k; unfold last_write; rewrite fold_left_app; apply Each].
  assert (Own : forall between a later, accesses = between ++ a :: later ->
            returned a = last_write (target a) (history ++ between)).
  { intros between a later ->. unfold last_write. rewrite fold_left_app.
    eapply correct_from_app; [apply Each | reflexivity]. }
  intros earlier a later Split. apply app_eq_app in Split as (between & [[-> Split] | [-> Split]]).
  - destruct between as [|b between].
    + specialize (Own [] a later (eq_sym Split)). now rewrite !app_nil_r in Own.
    + injection Split as -> _. now eapply Correct.
  - eapply Own, Split.
Qed.

Lemma reaches_nothing : reaches [] [].
Proof. repeat split; [now intros [|] | intro; simpl; lia]. Qed.
