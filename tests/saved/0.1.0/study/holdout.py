import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from sklearn.svm import SVC

X, y = np.random.default_rng(0).normal(size=(40, 30)), np.arange(40) % 2
X = scale(X)  # a comment is no part of a fingerprint
X = SelectKBest(k=5).fit_transform(X, y)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
print(SVC(C=1).fit(X_train, y_train).score(X_test, y_test))
