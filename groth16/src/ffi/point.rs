//! Points of either group, with the coordinates that blst keeps inside them.

use blst::{blst_fp, blst_fp2};
use blstrs::{G1Affine, G2Affine};
use group::CurveAffine;

use super::field::Coordinate;
use crate::F;

/// A point of G1 or G2 with its coordinates exposed. The identity is `(0, 0)`.
pub(crate) trait Point: CurveAffine<Scalar = F> + Default {
    /// The field of the coordinates.
    type Coordinate: Coordinate;

    /// `[x, y]`.
    fn xy(&self) -> [&Self::Coordinate; 2];

    /// `[x, y]`, to be written.
    fn xy_mut(&mut self) -> [&mut Self::Coordinate; 2];

    /// Whether this point of the curve is in the prime-order subgroup.
    fn in_subgroup(&self) -> bool;

    /// Both curves have odd order, so no other point has `y = 0`.
    #[inline]
    fn is_identity_vartime(&self) -> bool {
        self.xy()[1].parts().iter().all(|part| part.l.iter().all(|&limb| limb == 0))
    }

    /// Whether the points are equal or opposite.
    #[inline]
    fn shares_x_with(&self, other: &Self) -> bool {
        let mut parts = self.xy()[0].parts().iter().zip(other.xy()[0].parts());
        parts.all(|(a, b)| a.l[0] == b.l[0] && a == b)
    }
}

macro_rules! point {
    ($point:ty, $coordinate:ty) => {
        impl Point for $point {
            type Coordinate = $coordinate;

            #[inline]
            fn xy(&self) -> [&$coordinate; 2] {
                [&self.as_ref().x, &self.as_ref().y]
            }

            #[inline]
            fn xy_mut(&mut self) -> [&mut $coordinate; 2] {
                let point = self.as_mut();
                [&mut point.x, &mut point.y]
            }

            fn in_subgroup(&self) -> bool {
                self.is_torsion_free().into()
            }
        }
    };
}

point!(G1Affine, blst_fp);
point!(G2Affine, blst_fp2);
