(* Protocol 1's memory argument, from balanced multisets on. See docs/proofs.md. *)
Require Import List ZArith Lia Permutation Sorted.
From Sumac Require Import Records.
Import ListNotations.
Open Scope Z_scope.

(* [audit] lists the records of all the epoch's chunks, in order. *)
Record epoch := { accesses : list access; audit : list record }.

Definition rising : list record -> Prop := StronglySorted (fun a b => key a < key b).

Definition live : list record -> list record := filter (fun r => negb (value r =? 0)).

(* The verifier accepts these epochs, one after another, if it starts in [state]. *)
Fixpoint accepted (state : list record) (epochs : list epoch) : Prop :=
  match epochs with
  | [] => True
  | e :: later =>
      ordered (accesses e) /\ rising (audit e) /\ balanced state (accesses e) (audit e) /\
      accepted (live (audit e)) later
  end.

Lemma rising_unique records : rising records -> unique records.
Proof.
  intros Rising k. induction Rising as [|r later _ Rest Above]; simpl; [lia|].
  destruct (Z.eqb_spec (key r) k); [|exact Rest].
  assert (under k later = []) as ->; [|simpl; lia].
  clear Rest. induction Above as [|s]; simpl; [reflexivity|].
  destruct (Z.eqb_spec (key s) k); [lia | assumption].
Qed.

Lemma reaches_live history records : reaches history records -> reaches history (live records).
Proof.
  intro Reaches. apply (reaches_without_blanks _ (filter (fun r => value r =? 0) records)).
  - apply Forall_forall. intros r Listed. now apply filter_In, proj2, Z.eqb_eq in Listed.
  - revert Reaches. apply reaches_permuted. induction records as [|r]; simpl; [constructor|].
    destruct (value r =? 0); simpl; auto using Permutation_cons_app.
Qed.

Theorem sound epochs :
  accepted [] epochs -> every_read_returns_the_last_write (flat_map accesses epochs).
Proof.
  change (flat_map accesses epochs) with ([] ++ flat_map accesses epochs).
  generalize reaches_nothing. generalize (@nil record), (@nil access).
  induction epochs as [|e later Rest]; simpl; intros state history Reaches.
  - intros _. rewrite app_nil_r. apply Reaches.
  - intros (Ordered & Rising & Balanced & Later). rewrite app_assoc. revert Later.
    eauto using reaches_live, epoch_keeps_the_invariant, rising_unique.
Qed.
