"""Closed-class expressions that show how a sentence relates to the user. Each pattern matches folded text."""

import re

_SECOND_PERSON = {
    "en": r"\byou(?:rs?|rself)?\b",
    "de": r"\b(?:du|dein\w{0,2}|dir|dich|ihnen|ihre\w?)\b",
    "es": r"\b(?:tus?|te|ti|usted|tienes|estas|eres|\w+[ai]ste)\b",
    "fr": r"\b(?:tu|te|toi|ton|ta|tes|vous|votre|vos|t(?=['’]))\b",
    "it": r"\b(?:tu|ti|tuo|tua|tuoi|tue|hai|sei)\b",
    "pt": r"\b(?:voce|[st]eus?|[st]uas?)\b",
    "nl": r"\b(?:jij|je|jouw|uw)\b",
    "pl": r"\b(?:twoj\w*|ciebie|masz|jestes)\b",
    "ru": r"\b(?:ты|теб[яе]|тво[йяиею]\w{0,2}|вы|вас|вам|ваш\w{0,3})\b",
    "uk": r"\b(?:ти|теб[еі]|тобі|тво[йяїє]\w{0,2}|ви|вас|вам|ваш\w{0,3})\b",
    "sv": r"\b(?:du|dig|din|ditt|dina)\b",
    "tr": r"\b(?:sen(?:in?)?|sana|siz(?:in?|e)?|\w+s[iıu]n(?:[iıu]z)?)\b",
    "ar": r"\b(?:[أا]نت|\w+ك)\b",
    "hi": "आप|तुम",
    "zh": "[你您]",
    # Japanese and Korean omit the pronoun, and mark the addressee with honorifics.
    "ja": "あなた|お.様|ご自|され[たて]",
    "ko": "당신|[하으]셔|셨|하신",
}
SECOND_PERSON = {language: re.compile(pattern) for language, pattern in _SECOND_PERSON.items()}
# The "you" of advice and courtesy, which says nothing about the user.
GENERIC_YOU = re.compile(
    r"\b(?:if|when|whenever|once|until|unless|whether|thank|meet|see"
    r"|helps?|lets?|giv\w+|do|did|can|would|how are) you\b"
    r"|\byou(?:['’](?:ll|d|re welcome)| (?:can|could|may|might|should|will|want|like|get|need only))\b"
)
FIRST_PERSON = re.compile(
    r"\b(?:i|my|me|we|our|mir|ich|mein\w{0,2}|yo|mis?|je|mon|ma|eu|meu|я|меня|мо[йяеи])\b|[我私僕]"
)
# The subject of a stored fact.
USER_NOUN = re.compile(
    r"users?|(?:be)?nutzer\w*|usuari\w+|utilisat(?:eur|rice)|utilizadora?|utente|пользовател\w+|用户?|户|ユーザー|사용"
)

ASSERTION = re.compile(
    r"\byou(?:['’](?:re|ve)| (?:are|were|have|had|haven|aren|still|already|two|both|and your|\w+[^e\W]ed|lost))\b"
)
# A question about the asker's own situation, unlike "How do I cook rice?".
PERSONAL_QUESTION = re.compile(rf"(?<!how do )(?<!how can )(?:{FIRST_PERSON.pattern})")
# A clause that gives the reason for an answer, which is where a reply usually applies a memory.
JUSTIFICATION = re.compile(
    r"\b(?:since|because|given|considering|now that|due to|as you|while you|(?:with|after) you|with your"
    r"|weil|wegen|da du|porque|ya que|puisque|parce que|perche|dato che|visto che|ja que|omdat|aangezien|poniewaz"
    r"|ведь|из-за|поскольку|потому)\b"
    r"|^\W*(?:with|after|as)\b|因为|由于|既然|ので|ため|때문"
)
RECOLLECTION = re.compile(
    r"\b(?:i (?:\w+ )?(?:remember|recall)|my (?:memory|notes)|you(?:['’]ve)? (?:\w+ )?(?:said|told|mentioned)"
    r"|erinner\w+|erzahlt|erwahnt|recuerd\w+|dijiste|souvien\w+|помни\w+|говорил\w?)\b|记得|说过|覚えて|기억"
)
CONFIRMATION = re.compile(
    r"(?:^|[,;:—] )\W*(?:(?:yes|yeah|yep|yup|spot on|correct|exactly|indeed|precisely|right(?=[,.!])|true(?=[,.!])"
    r"|(?:that|it)(?:['’]s| is| was) (?:right|correct|it|true|the one)|(?:it|that|s?he) (?:is|was|does|did)(?=[,.!])"
    r"|you(?:['’]re| are) (?:right|correct)|you (?:did|do|are|were|have)(?=[,.!])"
    r"|i do(?=[,.!])|(?:of course|absolutely|sure)(?=[.!]?$|,? i (?:do|remember))"
    r"|ja|genau|stimmt|richtig|si(?=[,.!]|$)|exacto|correcto|oui|exactement|sim|esatto|tak|да|верно|точно|نعم)\b"
    r"|是的|对|没错|はい|ええ|そうです|네|맞아|맞습)"
)
# A question that asks whether something is so: it starts with an auxiliary verb, or ends with a tag.
POLAR_QUESTION = re.compile(
    r"(?:^|, |^so |^and )(?:am|is|are|was|were|do|does|did|have|has)(?:n['’]t)?\b.*\?|, (?:right|correct|no|yes)\?"
)
NEGATION = re.compile(
    r"\b(?:not|no|never|cannot|(?:do|does|did|is|are|was|were|have|has|ca|wo)nt|nicht|kein\w{0,2}|nie|nunca|pas|jamais"
    r"|non|nao|не|нет|никогда)\b|n['’]t\b|[不没]|ない|ません|않"
)
