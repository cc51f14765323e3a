(* The leaves of protocol 2's tree form a chain, so that at most one leaf covers any key.
   See docs/protocol-2.md#why-it-is-sound, step 4. *)
Require Import List ZArith Lia Permutation Bool.
From Sumac Require Import Records.
Import ListNotations.
Open Scope Z_scope.

Record leaf := { content : record; next : Z }.

Definition start (l : leaf) : Z := key (content l).

(* The order of the circuits' field. A key is written as the integer from -1 to p - 2 that it equals. *)
Definition p : Z := 0x73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001.

Definition top : Z := 2 ^ 252.

Definition first_leaf : leaf := Build_leaf (Build_record (-1) 0 0) top.

(* The two range checks of a new leaf, in the field. The first line only says how keys are written. *)
Definition in_range (l : leaf) : Prop :=
  (-1 <= start l < p - 1 /\ -1 <= next l < p - 1) /\
  (start l + 1) mod p < 2 ^ 253 /\ (next l - start l - 1) mod p < 2 ^ 253.

Lemma in_range_points_upwards l : in_range l -> start l < next l.
Proof.
  intros (Written & Key & Gap). rewrite Z.mod_small in Key by lia.
  destruct (Z_lt_le_dec (start l) (next l)); [assumption|].
  rewrite <- (Z.mod_add _ 1), Z.mod_small in Gap; unfold p in *; lia.
Qed.

Definition chain (leaves : list leaf) : Prop :=
  Forall (fun l => start l < next l) leaves /\
  Permutation (top :: map start leaves) (-1 :: map next leaves).

Definition covers (k : Z) (l : leaf) : bool := (start l <=? k) && (k <? next l).

Lemma first_chain : chain [first_leaf].
Proof. split; [now constructor | apply perm_swap]. Qed.

Lemma chain_permuted a b : Permutation a b -> chain a -> chain b.
Proof. unfold chain. now intros ->. Qed.

(* Replacing the leaves [old] with the leaves [new] keeps a chain, if their [bound] terms balance. *)
Lemma chain_replaced old new rest :
  Permutation (map start new ++ map next old) (map next new ++ map start old) ->
  Forall in_range new -> chain (old ++ rest) -> chain (new ++ rest).
Proof.
  intros Bounds Range [Upwards Linked]. split.
  - rewrite Forall_app in *. split; [|tauto]. eapply Forall_impl, Range. apply in_range_points_upwards.
  - rewrite (Permutation_count_occ Z.eq_dec) in *. intro x. specialize (Bounds x). specialize (Linked x).
    rewrite !map_app in *. change (?a :: ?b) with ([a] ++ b) in Linked at 1 2 |- * at 1 2.
    rewrite !count_occ_app in *. lia.
Qed.

Definition count_up_to (k : Z) (keys : list Z) : nat := length (filter (fun x => x <=? k) keys).

Lemma count_permuted k a b : Permutation a b -> count_up_to k a = count_up_to k b.
Proof.
  unfold count_up_to. induction 1 as [|x|x y|]; simpl; try lia.
  - destruct (x <=? k); simpl; lia.
  - now destruct (x <=? k), (y <=? k).
Qed.

(* The leaves that cover [k] are those that start at or below it, less those that end at or below it. *)
Lemma covered_once leaves k : chain leaves -> (length (filter (covers k) leaves) <= 1)%nat.
Proof.
  intros [Upwards Linked]. apply (count_permuted k) in Linked.
  assert (length (filter (covers k) leaves) + count_up_to k (map next leaves)
          = count_up_to k (map start leaves))%nat; unfold count_up_to in *.
  - clear Linked. induction Upwards as [|l]; simpl; [reflexivity|]. unfold covers at 1.
    destruct (Z.leb_spec (start l) k), (Z.ltb_spec k (next l)), (Z.leb_spec (next l) k); simpl; lia.
  - cbn [filter] in Linked. destruct (top <=? k), (-1 <=? k); cbn [length] in Linked; lia.
Qed.

(* A key's records are all in the leaves that cover it. *)
Lemma under_covering leaves k :
  chain leaves -> under k (map content leaves) = under k (map content (filter (covers k) leaves)).
Proof.
  intros [Upwards _]. induction Upwards as [|l later Up _ Rest]; simpl; [reflexivity|].
  rewrite Rest. destruct (covers k l) eqn:Covers; [reflexivity|].
  destruct (Z.eqb_spec (key (content l)) k); [|reflexivity]. unfold covers, start in *. lia.
Qed.

Theorem chain_unique leaves : chain leaves -> unique (map content leaves).
Proof.
  intros Chain k. rewrite under_covering by assumption. apply (covered_once _ k) in Chain.
  destruct (filter (covers k) leaves) as [|l [|]]; simpl in *; try lia.
  destruct (key (content l) =? k); simpl; lia.
Qed.

(* What a leaf that covers [k] says of it: its own value, or else that the key is absent. *)
Definition shown (k : Z) (l : leaf) : Z := if start l =? k then value (content l) else 0.

Theorem covering_leaf_shows leaves k l :
  chain leaves -> In l leaves -> covers k l = true ->
  shown k l = first_value (under k (map content leaves)).
Proof.
  intros Chain Listed Covers. rewrite under_covering by assumption. apply (covered_once _ k) in Chain.
  assert (Among : In l (filter (covers k) leaves)) by now apply filter_In.
  destruct (filter (covers k) leaves) as [|m [|]]; simpl in *; try lia.
  destruct Among as [-> | []]. unfold shown, start. now destruct (key (content l) =? k).
Qed.
