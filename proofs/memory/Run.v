(* Runs the two models on given histories, so that a test can compare them with the circuits.

   [Decide P] is a procedure that returns a proof of P or a proof of its negation. What runs is therefore
   the very definitions that the theorems are about. *)
Require Import List ZArith Permutation Sorted.
From Sumac Require Import Records Chain Tree.
From Sumac Require Protocol1 Protocol2.
Import ListNotations.
Open Scope Z_scope.

(** * An ideal hash, which spells out the tree below it *)

(* [Vacant h] is a subtree of the height h with no leaf. Spelt out, it would have 8^h zeros. *)
Inductive token := Open | Close | Vacant (height : nat) | Filled (l : leaf).

Definition token_eq_dec (a b : token) : {a = b} + {a <> b}.
Proof. decide equality; [apply Nat.eq_dec | do 2 (decide equality; try apply Z.eq_dec)]. Defined.

Definition spelt_node (children : list (list token)) : list token :=
  match concat children with
  | (Vacant height :: _) as all =>
      if list_eq_dec token_eq_dec all (repeat (Vacant height) 8)
      then [Vacant (S height)] else Open :: all ++ [Close]
  | all => Open :: all ++ [Close]
  end.

Definition spelt_leaves : list token -> list leaf :=
  flat_map (fun t => match t with Filled l => [l] | _ => [] end).

Lemma spelt_leaves_of_node children : spelt_leaves (spelt_node children) = flat_map spelt_leaves children.
Proof.
  assert (flat_map spelt_leaves children = spelt_leaves (concat children)) as ->.
  { induction children as [|c later Rest]; [reflexivity|]. simpl. rewrite Rest. symmetry. apply flat_map_app. }
  assert (Wrapped : forall all, spelt_leaves (Open :: all ++ [Close]) = spelt_leaves all).
  { intro all. unfold spelt_leaves. simpl. now rewrite flat_map_app, app_nil_r. }
  unfold spelt_node. destruct (concat children) as [|[] later]; try apply Wrapped.
  destruct (list_eq_dec _ _ _) as [->|]; [reflexivity | apply Wrapped].
Qed.

#[export] Instance spelt : IdealHash := {|
  hash := list token;
  zero := [Vacant 0];
  leaf_hash l := [Filled l];
  leaves_of_zero := eq_refl : spelt_leaves [Vacant 0] = [];
  leaves_of_leaf _ := eq_refl;
  leaves_of_node := spelt_leaves_of_node;
|}.

Fixpoint first_tree (height : nat) : hash :=
  match height with
  | O => leaf_hash first_leaf
  | S below => node_hash (first_tree below :: repeat [Vacant below] 7)
  end.

Definition genesis : hash := first_tree 12.

Lemma genesis_has_the_first_leaf : leaves genesis = [first_leaf].
Proof. now vm_compute. Qed.

(** * Deciding the rules *)

Class Decide (P : Prop) := decide : {P} + {~ P}.
Arguments decide P {_}.

Notation Comparable A := (forall a b : A, Decide (a = b)).

#[export] Instance decide_true : Decide True := left I.
#[export] Instance decide_lt a b : Decide (a < b) := Z_lt_dec a b.
#[export] Instance decide_le a b : Decide (a <= b) := Z_le_dec a b.
#[export] Instance compare_integers : Comparable Z := Z.eq_dec.
#[export] Instance compare_bits : Comparable bool := Bool.bool_dec.
#[export] Instance compare_lists {A} (eq : Comparable A) : Comparable (list A) := list_eq_dec eq.
#[export] Instance compare_hashes : Comparable hash := list_eq_dec token_eq_dec.

#[export] Instance compare_records : Comparable record.
Proof. red. decide equality; apply Z.eq_dec. Defined.

#[export] Instance compare_changes : Comparable change.
Proof. red. decide equality; apply compare_hashes. Defined.

#[export] Instance decide_and P Q : Decide P -> Decide Q -> Decide (P /\ Q).
Proof. intros [] []; (left + right); tauto. Defined.

#[export] Instance decide_implies P Q : Decide P -> Decide Q -> Decide (P -> Q).
Proof. intros [] []; (left + right); tauto. Defined.

#[export] Instance decide_all {A} P (each : forall a : A, Decide (P a)) l : Decide (Forall P l) :=
  Forall_dec P each l.

#[export] Instance decide_sorted {A} R (each : forall a b : A, Decide (R a b)) l :
  Decide (StronglySorted R l).
Proof.
  induction l as [|a later Rest]; [left; constructor|].
  destruct (decide (StronglySorted R later /\ Forall (R a) later)) as [Yes|No].
  - left. now constructor.
  - right. now intros Sorted%StronglySorted_inv.
Defined.

#[export] Instance decide_permutation {A} (eq : Comparable A) (a b : list A) : Decide (Permutation a b).
Proof.
  destruct (Forall_dec (fun x => count_occ eq a x = count_occ eq b x) (fun _ => Nat.eq_dec _ _) (a ++ b))
    as [Yes|No]; [left|right]; rewrite (Permutation_count_occ eq); rewrite Forall_forall in *; [|auto].
  intro x. destruct (in_dec eq x (a ++ b)) as [|Absent]; [auto|].
  rewrite in_app_iff in Absent. rewrite !(proj1 (count_occ_not_In eq _ x)); tauto.
Defined.

#[export] Instance decide_reads_the_past a : Decide (reads_the_past a).
Proof. unfold reads_the_past. destruct (found a) as [[]|]; exact _. Defined.

#[export] Instance decide_protocol_1 epochs : forall state, Decide (Protocol1.accepted state epochs).
Proof. induction epochs; intro; simpl; unfold ordered, Protocol1.rising, balanced; exact _. Defined.

#[export] Instance decide_protocol_2 epochs : forall before, Decide (Protocol2.accepted before epochs).
Proof.
  induction epochs; intro; cbn [Protocol2.accepted]; [exact _|].
  unfold ordered, updates, keeps_its_hash, Protocol2.replaces, Protocol2.drops_a_blank, in_range, balanced.
  cbv zeta. repeat apply decide_and; exact _.
Defined.

Definition holds (P : Prop) `{Decide P} : bool := if decide P then true else false.
