/-!
The shapes of Mathlib's common notation, with no meaning, so that statements parse without Mathlib.
Older forms, such as `∑ x in s, f x`, are here too. It is all scoped, and active only at the level `parse`.
-/
namespace Proofmill.Notation
open Lean

-- Constants
scoped syntax:max ("Type*" <|> "Sort*" <|> "⊤" <|> "⊥" <|> "∞" <|> "ℕ+" <|> "ℕ∞" <|> "ℝ≥0" <|> "ℝ≥0∞" <|> "ℚ≥0" <|>
  "𝟙" <|> "𝟭" <|> "𝟙_" <|> "⊤_" <|> "⊥_" <|> "∠" <|> "∡" <|> "∇" <|> "∐" <|> "∏ᶜ" <|> "λ_" <|> "𝓝ˢ" <|> "𝐞" <|> "ℝⁿ"
  <|> "ℂⁿ" <|> "ℝⁿ⁺¹" <|> "ℂⁿ⁺¹" <|> "𝒟ᵒ" <|> "ℝ*" <|> "ℚ∞") : term
scoped syntax:max "(" ("↑" <|> "⇑" <|> "↥") ")" : term

-- Relations
scoped syntax:50 term:51 ("≪" <|> "≺" <|> "≼" <|> "⋖" <|> "⩿" <|> "⟂" <|> "⧏" <|> "∥" <|> "⊨" <|> "⊨ᵇ" <|> "⤳" <|> "⊣"
  <|> "≡" <|> "~" <|> "~ᵤ" <|> "~r" <|> "⟂ₘ" <|> "⟂ᵥ" <|> "≪ᵥ" <|> "≺i" <|> "≼i" <|> "∈ₛ" <|> "⊆ₛ" <|> "<+" <|> "<+~"
  <|> "~ʷ" <|> "≤₁" <|> "↝₀" <|> "∈+") term:51 : term
scoped syntax:50 term:51 "≡" term:51 ("[MOD" <|> "[ZMOD" <|> "[PMOD" <|> "[SMOD") term "]" : term
scoped syntax:50 term:51 ("=ᶠ[" <|> "≤ᶠ[" <|> "=ᵐ[" <|> "≤ᵐ[" <|> "=O[" <|> "=o[" <|> "=Θ[" <|> "~[" <|> "≤[") term
  "]" term:50 : term

-- Arrows
scoped syntax:25 term:26 ("≃" <|> "↪" <|> "→+" <|> "→*" <|> "→+*" <|> "→*₀" <|> "→ₙ*" <|> "→ₙ+*" <|> "≃+" <|> "≃*" <|>
  "≃+*" <|> "→o" <|> "↪o" <|> "≃o" <|> "→r" <|> "↪r" <|> "≃r" <|> "→₀" <|> "→." <|> "≃." <|> "≃ₜ" <|> "≃ᵢ" <|> "≃ᵤ"
  <|> "≃ᵐ" <|> "→ᵇ" <|> "→ₛ" <|> "→g" <|> "↪g" <|> "≃g" <|> "→+o" <|> "→*o" <|> "→+*o" <|> "≃+*o" <|> "→𝒄" <|> "≃ₕ"
  <|> "⥤" <|> "⥤q" <|> "⥤ᵇ" <|> "≌" <|> "⟹" <|> "⇒" <|> "↝" <|> "⊕ₗ" <|> "→ᵤ" <|> "→◃" <|> "→ᵈ") term:25 : term
scoped syntax:10 term:11 ("⟶" <|> "≅") term:10 : term
scoped syntax:25 term:26 ("→ₗ[" <|> "≃ₗ[" <|> "→L[" <|> "≃L[" <|> "→ₐ[" <|> "≃ₐ[" <|> "→ₛₗ[" <|> "≃ₛₗ[" <|> "→SL[" <|>
  "≃SL[" <|> "→ₗᵢ[" <|> "≃ₗᵢ[" <|> "→ₛₗᵢ[" <|> "≃ₛₗᵢ[" <|> "→ᵃ[" <|> "≃ᵃ[" <|> "→ᵃⁱ[" <|> "≃ᵃⁱ[" <|> "→ᴬ[" <|> "→ₘ["
  <|> "→₁[" <|> "→₁ₛ[" <|> "→₂[" <|> "→ₗ.[" <|> "→⋆ₐ[" <|> "≃⋆ₐ[" <|> "→ₙₐ[" <|> "→⋆ₙₐ[" <|> "→ₗ⋆[" <|> "→L⋆[" <|>
  "→[" <|> "≃[" <|> "↪[" <|> "→ₑ[" <|> "→+[" <|> "→ₛₙₐ[" <|> "≃ₘ[" <|> "→ᵤ[" <|> "→ᵇᵃ[" <|> "≃ᵃL[" <|> "↪ₑ[") term "]"
  term:25 : term
scoped syntax:25 term:26 ("→ₗ⁅" <|> "≃ₗ⁅") term,+ "⁆" term:25 : term
scoped syntax:25 term:26 ("[×" <|> "[⋀^") term ("]→L[" <|> "]→ₗ[") term "]" term:25 : term

-- Operators
scoped syntax:35 term:36 ("⧸" <|> "×ₗ" <|> "×ᵇ" <|> "⋊") term:34 : term
scoped syntax:35 term:36 "⋊[" term "]" term:35 : term
scoped syntax:65 term:65 ("⇨" <|> "⊞" <|> "⨿" <|> "♯" <|> "+ᵥ" <|> "-ᵥ" <|> "⊻" <|> "⊼" <|> "○" <|> "□" <|> "::ₘ" <|>
  "::ᵥ" <|> "::ₛ" <|> "⊕ᵥ") term:66 : term
scoped syntax:68 term:68 "⊔" term:69 : term
scoped syntax:69 term:69 "⊓" term:70 : term
scoped syntax:100 term:100 ("∆" <|> "⇔") term:101 : term
scoped syntax:70 term:70 ("⊗" <|> "⊗ₜ" <|> "⊗ₖ" <|> "⊗ₘ" <|> "⬝" <|> "∙" <|> "⬝ᵥ" <|> "*ᵥ" <|> "ᵥ*" <|> "×₃" <|> "⨯"
  <|> "⨯₃" <|> "⊙" <|> "/ₘ" <|> "%ₘ" <|> "/ₚ" <|> "/." <|> "⍟" <|> "∗" <|> "⋆" <|> "◃" <|> "◁" <|> "▷" <|> "⊛" <|> "⨳" <|> "•>"
  <|> "<•" <|> "/ₒ" <|> "\\\\" <|> "⌊/⌋" <|> "⌈/⌉" <|> "ᵍ⊗ₜ")
  term:71 : term
scoped syntax:70 term:70 ("⊗[" <|> "⊗ₜ[" <|> "ᵍ⊗[" <|> "ᵍ⊗ₜ[") term "]" term:71 : term
scoped syntax:66 term:67 "⋆[" term,+ "]" term:66 : term
scoped syntax:80 term:81 ("''" <|> "⁻¹'" <|> "⁻¹'o" <|> "×ˢ" <|> "×ᶠ" <|> "×ₖ" <|> "≫" <|> "≪≫" <|> "≪≫ₗ" <|> "⋙" <|>
  "∘ₗ" <|> "∘L" <|> "∘ₖ" <|> "∘ₘ" <|> "∘r" <|> "≫ₕ" <|> "⁻¹ᵁ") term:80 : term
scoped syntax:max ("√" <|> "⅟" <|> "↿" <|> "#" <|> "⋃₀" <|> "⋂₀" <|> "↑ₘ" <|> "↑ₕ" <|> "↑ₐ" <|> "↗" <|> "ᘁ")
  term:max : term
scoped syntax:100 ("∂" <|> "∂⁺") ("^[" term "]")? term:max : term
scoped syntax:max "⨁" term:60 : term
scoped syntax:max term:max ("ᶜ" <|> "ᵀ" <|> "ᴴ" <|> "ˣ" <|> "ᗮ" <|> "ᵒᵖ" <|> "ᵒᵈ" <|> "ᵐᵒᵖ" <|> "ᵃᵒᵖ" <|> "ᵈᵐᵃ" <|>
  "⁺" <|> "⁻" <|> "⁺ᵐ" <|> "⁻ᵐ" <|> "⁰" <|> "†" <|> "‼" <|> "ᘁ" <|> "∗" <|> "ᶜˢ" <|> "ᵛ") : term
scoped syntax:max term:max atomic("!" notFollowedBy(noWs notFollowedBy(".") term:max)) : term

-- Brackets
scoped syntax:max atomic("|" noWs) term noWs ("|" <|> "|ₘ") : term
scoped syntax:max "‖" term ("‖" <|> "‖₊" <|> "‖ₑ") : term
scoped syntax:max "⌊" term ("⌋" <|> "⌋₊") : term
scoped syntax:max "⌈" term ("⌉" <|> "⌉₊") : term
scoped syntax:max "⟦" term "⟧" : term
scoped syntax:max "⁅" term "," term "⁆" : term
scoped syntax:max "⟪" term "," term ("⟫" <|> "⟫ₑ" <|> ("⟫_" term:max)) : term
scoped syntax:max ("![" <|> "!₂[" <|> "c[") term,* "]" : term
scoped syntax:max "!![" sepBy(term,+, ";", ";", allowTrailingSep) "]" : term
scoped syntax:max term:max "^[" term "]" : term
scoped syntax:max term:max "⟮" term,* (";" term,+)? "⟯" : term
scoped syntax:max term:max noWs "⟦" term ("|" term)? ("⟧" <|> "⟧'") : term
scoped syntax:max term:max noWs "[" term "|" term "]" : term
scoped syntax:max term:max noWs "[" term ("," <|> ";") term,+ "]" : term
scoped syntax:max term:max noWs "[|" term "]" : term
scoped syntax:max ("𝓝[≠]" <|> "𝓝[<]" <|> "𝓝[>]" <|> "𝓝[≤]" <|> "𝓝[≥]") : term
scoped syntax:max ("ℤ_[" <|> "ℚ_[" <|> "⋀[") term "]" : term
scoped syntax:max "ℤ√" term:max : term
scoped syntax:max "[" term "-[" term "]" term "]" : term
scoped syntax:max ("C(" <|> "C₀(" <|> "𝓘(" <|> "𝓢(" <|> "𝓜(" <|> "SL(" <|> "GL(" <|> "ℓ²(" <|> "ℓ^∞(" <|> "𝒫(")
  term,+ (")" <|> ")₀") : term
scoped syntax:max ("s(" <|> "J(") term ("," <|> "|") term ")" : term
scoped syntax:max "line[" term,+ "]" : term

-- Binders
syntax boundedBinder := atomic("(" binderIdent binderPred) ")"
syntax manyBinders := (boundedBinder <|> bracketedBinder <|> binderIdent)+ ((":" term) <|> binderPred)?
syntax typedBinders := (atomic(binderIdent ":") term) <|> (atomic("(" binderIdent+ ":") term ")")+
syntax pattern := term:max ((":" term) <|> binderPred)?
scoped syntax:max ("∃!" <|> "∀ᵉ" <|> "∃ᵉ" <|> "Π" <|> "Π₀" <|> "Σₗ") manyBinders "," term : term
scoped syntax:max ("∑" <|> "∏") pattern+ ("in" term)? ("with" term)? "," term:67 : term
scoped syntax:max ("∑'" <|> "∏'" <|> "∑ᶠ" <|> "∏ᶠ") manyBinders "," term:67 : term
scoped syntax:max ("⋃" <|> "⋂" <|> "⨆" <|> "⨅" <|> "⨁") manyBinders "," term:60 : term
scoped syntax:max ("⨂[" <|> "⨂ₜ[") term "]" manyBinders "," term:60 : term
scoped syntax:max "⨂[" term "]" "^" term:max term:max : term
scoped syntax:max "∫⋯∫⁻_" term "," term:60 "∂" term:70 : term
scoped syntax:max ("∀ᶠ" <|> "∃ᶠ") manyBinders "in" term "," term : term
scoped syntax:max ("∀ᵐ" <|> "∃ᵐ") manyBinders ("∂" term)? "," term : term
scoped syntax:max ("∫" <|> "∫⁻" <|> "⨍" <|> "⨍⁻" <|> "∮" <|> "∯") manyBinders ("in" term (".." term)?)? "," term:60
  ("∂" term:70)? : term
scoped syntax:max "{" term:51 ((":" term) <|> binderPred)? "|" term "}" : term
scoped syntax:max "{" term "|" typedBinders "}" : term

-- The tactics that statements use for side conditions
scoped syntax (&"norm_num" <|> &"linarith" <|> &"nlinarith" <|> &"positivity" <|> &"ring" <|> &"ring_nf" <|>
  &"field_simp" <|> &"tauto" <|> &"simp_rw" <|> &"aesop_cat" <|> &"bddDefault" <|> &"volume_tac" <|>
  &"isBoundedDefault" <|> &"uniqueDiffWithinAt_Ici_Iic_univ") (&"only")? ("[" ("←"? term),* "]")?
  (Parser.Tactic.location)? : tactic
-- Those that the proofs inside a definition use besides
scoped syntax (&"abel" <|> &"aesop" <|> &"bound" <|> &"by_contra" <|> &"by_contra!" <|> &"cases'" <|> &"choose" <|>
  &"continuity" <|> &"contrapose" <|> &"contrapose!" <|> &"convert" <|> &"fin_cases" <|> &"fun_prop" <|> &"gcongr" <|>
  &"group" <|> &"induction'" <|> &"interval_cases" <|> &"linear_combination" <|> &"measurability" <|> &"noncomm_ring"
  <|> &"push_neg" <|> &"qify" <|> &"split_ifs" <|> &"use" <|> &"zify") (colGt term),* (("with" <|> "using") term)?
  (Parser.Tactic.location)? : tactic

end Proofmill.Notation
