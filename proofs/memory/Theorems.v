(* The two results, stated outside any section so that each shows all its premises. *)
Require Import List.
From Sumac Require Import Records Chain Tree.
From Sumac Require Protocol1 Protocol2.
Import ListNotations.

Theorem protocol_1_is_sound epochs :
  Protocol1.accepted [] epochs ->
  every_read_returns_the_last_write (flat_map Protocol1.accesses epochs).
Proof. apply Protocol1.sound. Qed.

Theorem protocol_2_is_sound (ideal : IdealHash) genesis epochs :
  leaves genesis = [first_leaf] -> Protocol2.accepted genesis epochs ->
  let history := flat_map Protocol2.accesses epochs in
  every_read_returns_the_last_write history /\
  forall k l, path_to l (Protocol2.last_root genesis epochs) -> covers k l = true ->
              shown k l = last_write k history.
Proof. apply Protocol2.sound. Qed.
