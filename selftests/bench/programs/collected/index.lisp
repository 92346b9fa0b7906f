;; SPDX-License-Identifier: MIT
;; See index.scm.
(defconstant +document-count+ 4000)
(defconstant +window-size+ 3000)
(defconstant +words-per-document+ 24)

(defun next-seed (seed) (mod (+ (* seed 48271) 11) 2147483647))

(defun make-document (id)
  (let ((words '()))
    (loop repeat +words-per-document+
          for seed = (next-seed (* id 7919)) then (next-seed seed)
          do (push (concatenate 'string "w" (princ-to-string (mod seed 20011))) words))
    words))

(defun insert (tree word id)
  (if (null tree)
      (list word (list id) nil nil)
      (let ((key (first tree)) (ids (second tree)) (left (third tree)) (right (fourth tree)))
        (cond ((string= word key)
               (list key (cons id (remove-if (lambda (old) (<= old (- id +window-size+))) ids))
                     left right))
              ((string< word key) (list key ids (insert left word id) right))
              (t (list key ids left (insert right word id)))))))

(defun find-ids (tree word)
  (cond ((null tree) '())
        ((string= word (first tree)) (second tree))
        (t (find-ids (if (string< word (first tree)) (third tree) (fourth tree)) word))))

(let ((documents (make-hash-table)) (tree nil) (checksum 0))
  (loop for id from 1 to +document-count+
        for words = (make-document id)
        do (dolist (word words) (setf tree (insert tree word id)))
           (setf (gethash id documents) words)
           (remhash (- id +window-size+) documents)
           (dolist (match (sort (mapcan (lambda (word) (copy-list (find-ids tree word))) words) #'<))
             (setf checksum (mod (+ (* checksum 31) match) 1000003))))
  (format t "~a~%" checksum))
