"""Files in the forms that MATLAB's genFunction writes, with made-up constants."""

from itertools import product

import numpy as np

TRANSFERS = {
    "tansig": ("a = 2 ./ (1 + exp(-2*n)) - 1;", np.tanh),
    "logsig": ("a = 1 ./ (1 + exp(-n));", lambda n: 1 / (1 + np.exp(-n))),
    "poslin": ("a = max(0,n);\na(isnan(n)) = nan;", lambda n: n.clip(0)),
    "satlins": ("a = max(-1,min(1,n));\na(isnan(n)) = nan;", lambda n: n.clip(-1, 1)),
    "elliotsig": ("a = n ./ (1 + abs(n));", lambda n: n / (1 + abs(n))),
    "softmax": (
        "nmax = max(n,[],1);\nn = bsxfun(@minus,n,nmax);\nnumer = exp(n);\ndenom = sum(numer,1); \n"
        "denom(denom == 0) = 1;\na = bsxfun(@rdivide,numer,denom);",
        lambda n: np.exp(n) / np.exp(n).sum(axis=1, keepdims=True),
    ),
}
FORMS = list(product(["matrix", "cell"], ["rows", "columns"], ["struct", "old"]))
_random = np.random.default_rng(0)
ROWS = _random.normal(size=(7, 5))
KEEP = [1, 3, 4]
X_OFFSET, X_GAIN, Y_OFFSET, Y_GAIN = (_random.uniform(0.5, 2, (width, 1)) for width in (3, 3, 2, 2))
IW1, B1, IW2, LW2, B2 = (_random.normal(size=shape) for shape in [(4, 3), (4, 1), (2, 3), (2, 4), (2, 1)])


def answer(transfer, is_cascade=False):
    x = (ROWS[:, np.subtract(KEEP, 1)] - X_OFFSET.T) * X_GAIN.T - 1
    y = TRANSFERS[transfer][1](x @ IW1.T + B1.T) @ LW2.T + B2.T + is_cascade * x @ IW2.T
    return np.insert((y + 1) / Y_GAIN.T + Y_OFFSET.T, 1, 7.5, axis=1)


def generated(kind="matrix", samples="columns", settings="struct", transfer="tansig", is_cascade=False):
    def literal(matrix):
        return "[" + ";".join(" ".join(map(repr, row)) for row in np.atleast_2d(matrix).tolist()) + "]"

    def passed(name, fields):
        return name if settings == "struct" else ",".join(f"{name}_{field}" for field in fields.split())

    mapping, kept, restored = "gain xoffset ymin", "keep remove", "constants keep remove xrows"
    x, y = ("X{1,ts}", "Y{1,ts}") if kind == "cell" else ("x1", "y1")
    steps = f"""
        {f"{x} = {x}';" if samples == "rows" else ""}
        temp = removeconstantrows_apply({x},{passed("x1_step1", kept)});
        xp1 = mapminmax_apply(temp,{passed("x1_step2", mapping)});
        a1 = {transfer}_apply(repmat(b1,1,Q) + IW1_1*xp1);
        a2 = repmat(b2,1,Q) {"+ IW2_1*xp1 " * is_cascade}+ LW2_1*a1;
        temp = mapminmax_reverse(a2,{passed("y1_step2", mapping)});
        {y} = removeconstantrows_reverse(temp,{passed("y1_step1", restored)});
        {f"{y} = {y}';" if samples == "rows" else ""}"""
    axis = 1 if samples == "rows" else 2
    body = f"Q = size(x1,{axis}); % samples\n{steps}"
    if kind == "cell":
        body = f"""isCellX = iscell(X);
        if ~isCellX, X = {{X}}; end;
        TS = size(X,2);
        if ~isempty(X)
            Q = size(X{{1}},{axis});
        else
            Q = 0;
        end
        Y = cell(1,TS);
        for ts=1:TS {steps}
        end
        Xf = cell(1,0);
        Af = cell(2,0);
        if ~isCellX
            Y = cell2mat(Y);
        end"""
    text = f"""function {"[Y,Xf,Af] = net(X,~,~)" if kind == "cell" else "[y1] = net(x1)"}
        %NET neural network simulation function.
        %   x = {"Qx5" if samples == "rows" else "5xQ"} matrix, input #1
        x1_step1.keep = {literal(KEEP)};
        x1_step1.remove = [2 5];
        x1_step2.xoffset = {literal(X_OFFSET)};
        x1_step2.gain = {literal(X_GAIN)};
        x1_step2.ymin = -1;
        b1 = {literal(B1)};
        IW1_1 = {literal(IW1)};
        b2 = {literal(B2)};
        IW2_1 = {literal(IW2)};
        LW2_1 = {literal(LW2)};
        y1_step2.ymin = -1;
        y1_step2.gain = {literal(Y_GAIN)};
        y1_step2.xoffset = {literal(Y_OFFSET)};
        y1_step1.xrows = 3;
        y1_step1.keep = [1 3];
        y1_step1.remove = 2;
        y1_step1.constants = 7.5;
        {body}
        end
        function y = removeconstantrows_apply(x,{passed("settings", kept)})
        y = x(settings.keep,:);
        end
        function x = removeconstantrows_reverse(y,{passed("settings", restored)})
        Q = size(y,2);
        x = nan(settings.xrows,Q);
        x(settings.keep,:) = y;
        x(settings.remove,:) = repmat(settings.constants,1,Q);
        end
        function a = {transfer}_apply(n,~)
        {TRANSFERS[transfer][0]}
        end
        function y = mapminmax_apply(x,{passed("settings", mapping)})
        y = bsxfun(@minus,x,settings.xoffset);
        y = bsxfun(@times,y,settings.gain);
        y = bsxfun(@plus,y,settings.ymin);
        end
        function x = mapminmax_reverse(y,{passed("settings", mapping)})
        x = bsxfun(@minus,y,settings.ymin);
        x = bsxfun(@rdivide,x,settings.gain);
        x = bsxfun(@plus,x,settings.xoffset);
        end
        """
    for name in ("settings", "step1", "step2") if settings == "old" else ():
        text = text.replace(f"{name}.", f"{name}_")
    return text
