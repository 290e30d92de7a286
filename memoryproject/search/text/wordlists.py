"""Closed classes of words, in the languages that recall supports by default."""


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# All lists are folded: lower case, Latin letters without accents.
STOP_WORDS = {
    "english": _split_words("""
        a about above after again against all also am an and any are aren as at be because been before being below
        between both but by can cannot could couldn d did didn do does doesn doing don down during each few for from
        further had hadn has hasn have haven having he her here hers herself him himself his how i if in into is isn
        it its itself just ll m me might more most must my myself no nor not of off on once only or other our ours
        ourselves out over own re s same shall she should shouldn so some such t than that the their theirs them
        themselves then there these they this those through to too under until up us ve very was wasn we were weren
        what when where which while who whom whose why will with would wouldn you your yours yourself yourselves
    """),
    "german": _split_words("""
        aber alle als also am an auch auf aus bei bin bis bist da dann das dass dein deine dem den denn der des dich
        die dir doch du ein eine einem einen einer eines er es fur habe haben hast hat hatte ich ihm ihn ihr ihre im
        in ist kann kannst man mein meine meinem meinen meiner meines mich mir mit nach nicht noch nur ob oder schon
        sehr sein seine sich sie sind so uber um und uns unser unsere vom von vor wann war waren warum was welche
        welchem welchen welcher welches wenn wer werden wie wir wird wo wurde zu zum zur
    """),
    "spanish": _split_words("""
        a al algo como con cual cuales cuando cuanto cuantos de del donde el ella ellos en era eres es esa ese eso
        esta estan estas este esto estoy fue ha han has hay he la las le les lo los mas me mi mis muy no nos nuestra
        nuestro o para pero por porque que quien se ser si sin sobre son soy su sus tambien te tengo tiene tu tus un
        una uno unos y ya yo
    """),
    "russian": _split_words("""
        а без бы был была были было быть в вам вас во вот все вы где да для до его ее если есть еще же за и из или им
        их к как какая какие какое какой ко когда кто ли меня мне мое моего моей моем мои мой моя мою мы на нам нас не
        нет ни но ну о об он она они оно от по почему при про с со так там тебе тебя то тоже только ты у уже что чтобы
        эта эти это этот я
    """),
}

# Chinese and Japanese are searched by characters and pairs of them. These are their stop words.
GRAMMAR_CHARACTERS = frozenset(
    "的了是在我你您他她它们吗呢吧啊呀什么哪里个一下有不没这那和就都也很要会怎样为得把被给私僕俺何"
)
GRAMMAR_PAIRS = _split_words("""
    です でし ます まし ませ せん すか すね すよ した たか して てい いま いる いて いた ある あり りま ない から まで
    てく くだ ださ さい につ つい ての とい いう どこ どの どん んな いつ これ それ あれ この その あの はど はい こと
    私は 私の 私が 私に は何 何で
""")

# A stemmer does not match "What did I buy?" with "I bought a kayak".
_IRREGULAR = """
    become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
    child children, choose chose chosen, come came, draw drew drawn, drink drank drunk, drive drove driven,
    eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought, find found, fly flew flown, foot feet,
    forget forgot forgotten, get got gotten, give gave given, go went gone goes, grow grew grown, hang hung,
    hear heard, hide hid hidden, hold held, keep kept, know knew known, lead led, learn learnt, lend lent, lose lost,
    make made, man men, mean meant, meet met, mouse mice, pay paid, ride rode ridden, run ran, say said, see saw seen,
    seek sought, sell sold, send sent, shoot shot, sing sang sung, sit sat, sleep slept, speak spoke spoken,
    spend spent, stand stood, steal stole stolen, swear swore sworn, swim swam swum, take took taken, teach taught,
    tell told, think thought, throw threw thrown, tooth teeth, understand understood, wake woke woken, wear wore worn,
    win won, woman women, write wrote written
"""
BASE_FORMS = {form: forms[0] for forms in map(str.split, _IRREGULAR.split(",")) for form in forms[1:]}

# Words that request a memory without describing its subject.
RECALL_REQUEST_WORDS = """
    remember remind recall mention mentioned tell told say said talk talked talking discuss discussed discussion
    discussions conversation conversations chat chats ask asked know please
"""
